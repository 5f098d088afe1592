"""Draws the elements that share one statistic in each norm. Usage: draw_axes.py docs/axes.png"""

import sys

import numpy as np
from matplotlib.figure import Figure

# Indices into samples, channels and positions.
SLICES = {
    "batch norm\nN, H, W": np.s_[:, 0, :],
    "layer norm\nC, H, W": np.s_[-1, :, :],
    "instance norm\nH, W": np.s_[-1, 0, :],
    "group norm\nC/G, H, W": np.s_[-1, :3, :],
}
LABELS = {"N": (3, -0.8, -0.9), "C": (6.8, 3, -0.9), "H, W": (-0.9, -0.7, 3)}

figure = Figure((13, 3.3))
panels = figure.subplots(1, len(SLICES), subplot_kw={"projection": "3d"})
for axes, (title, chosen) in zip(panels, SLICES.items(), strict=True):
    colors = np.full((6, 6, 6), "#f2f2f2")
    colors[chosen] = "#3b8ed0"
    axes.voxels(np.ones(colors.shape), facecolors=colors, edgecolors="0.4", lw=0.4, shade=False)
    axes.set(title=title, box_aspect=(1, 1, 1))
    axes.set_axis_off()
    axes.view_init(22, -55)
    for label, place in LABELS.items():
        axes.text(*place, label, ha="center")
figure.savefig(sys.argv[1], dpi=90, bbox_inches="tight")
