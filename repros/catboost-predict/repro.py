import numpy as np
from catboost import CatBoostClassifier

random = np.random.default_rng(0)
ROWS = random.random((150, 10), dtype=np.float32)
model = CatBoostClassifier(iterations=5, thread_count=1, verbose=False, allow_writing_files=False)
model.fit(ROWS, ROWS[:, 0] > 0.5)


def step() -> int:
    return sum(len(model.predict_proba(ROWS.copy(), thread_count=1)) for _ in range(300))
