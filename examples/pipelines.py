"""Photographs and a padded batch of waveforms, each beside a pretrained model's own preprocessing.

Needs torch, transformers, scikit-learn and pillow. Downloads the models from Hugging Face.
"""

import json
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from sklearn.datasets import load_sample_images

import fastnorm

RESNET = "microsoft/resnet-50"
WAV2VEC = "facebook/wav2vec2-base-960h"


def centre_crop(photo: np.ndarray, side: int, share: float) -> np.ndarray:
    """Resizes as ResNet's processor does. The crop is a view, which fastnorm reads in place."""
    short = int(side / share)
    width, height = (int(short * n / min(photo.shape[:2])) for n in photo.shape[1::-1])
    resized = np.asarray(Image.fromarray(photo).resize((width, height), Image.Resampling.BICUBIC))
    top, left = (height - side) // 2, (width - side) // 2
    return resized[top : top + side, left : left + side]


def classify_photographs() -> None:
    photos = load_sample_images().images
    settings = json.loads(Path(hf_hub_download(RESNET, "preprocessor_config.json")).read_text())
    crops = [centre_crop(photo, settings["size"], settings["crop_pct"]) for photo in photos]
    ours = fastnorm.normalize_images(crops, settings["image_mean"], settings["image_std"])

    processor = transformers.ConvNextImageProcessorPil.from_pretrained(RESNET)
    theirs = processor(photos, return_tensors="np")["pixel_values"]
    model = transformers.ResNetForImageClassification.from_pretrained(RESNET).eval()
    with torch.no_grad():
        classes, expected = (
            model(torch.from_numpy(x)).logits.argmax(1).tolist() for x in (ours, theirs)
        )
    print("photographs:", "; ".join(model.config.id2label[i] for i in classes))
    print(f"  largest difference from the processor's pixels: {np.abs(ours - theirs).max():.1e}")
    if classes != expected:
        raise SystemExit(f"the processor's pixels give other classes: {expected}")


def normalize_waveforms() -> None:
    rng, rate = np.random.default_rng(0), 16_000
    lengths = np.array([3 * rate, rate // 2, 7 * rate + 11])
    chirps = [np.sin(np.arange(n) ** 1.3 / 300) * rng.uniform(0.01, 0.5) + 0.1 for n in lengths]
    valid = np.arange(lengths.max()) < lengths[:, None]
    batch = np.zeros(valid.shape, np.float32)
    batch[valid] = np.concatenate(chirps)
    ours = fastnorm.zscore(batch, axis=1, eps=1e-7, where=valid)

    extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(WAV2VEC)
    options = {"padding": True, "return_attention_mask": True, "return_tensors": "np"}
    difference = np.abs(
        ours - extractor(chirps, sampling_rate=rate, **options)["input_values"]
    ).max()
    print(f"waveforms: largest difference from the feature extractor: {difference:.1e}")
    if difference > 1e-5:
        raise SystemExit("the waveforms differ")


if __name__ == "__main__":
    classify_photographs()
    normalize_waveforms()
