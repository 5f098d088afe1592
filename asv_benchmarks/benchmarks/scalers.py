"""The transformers beside scikit-learn's."""

from sklearn import preprocessing

import fastnorm.sklearn
from fastnorm._bench.catalogue import typical


class Scalers:
    param_names = ("scaler", "library")
    params = (
        [
            "StandardScaler",
            "MinMaxScaler",
            "MaxAbsScaler",
            "RobustScaler",
            "Normalizer",
            "QuantileTransformer",
            "PowerTransformer",
        ],
        ["fastnorm", "scikit-learn"],
    )

    def setup(self, scaler: str, library: str) -> None:
        self.x = typical("zscore").inputs()["x"]
        module = fastnorm.sklearn if library == "fastnorm" else preprocessing
        if scaler == "PowerTransformer":
            self.x = self.x[:50_000]  # scikit-learn's would otherwise time out
        self.scaler = getattr(module, scaler)().fit(self.x[:1000])

    def time_fit(self, *_: str) -> None:
        self.scaler.fit(self.x)

    def time_transform(self, *_: str) -> None:
        self.scaler.transform(self.x)

    def peakmem_fit(self, *_: str) -> None:
        self.scaler.fit(self.x)
