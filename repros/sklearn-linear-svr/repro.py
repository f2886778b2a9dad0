import numpy as np
from sklearn.svm import LinearSVR

random = np.random.default_rng(0)
FEATURES = random.normal(size=(1000, 10))
TARGET = FEATURES @ random.normal(size=10)


def step() -> np.ndarray:
    model = LinearSVR(loss="squared_epsilon_insensitive", dual=False)
    return model.fit(FEATURES, TARGET).coef_
