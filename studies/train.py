"""An ordinary training script: it fits a line by gradient descent. See train.toml."""

import argparse
import os
import random

parser = argparse.ArgumentParser()
parser.add_argument("--learning-rate", type=float, default=0.01)
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--shuffle", action="store_true")
options = parser.parse_args()

data = random.Random(0)
points = [(x, 3 * x + 1 + data.gauss(0, 0.3)) for x in (data.uniform(-1, 1) for _ in range(120))]
training, validation = sorted(points[:80]), points[80:]

rng = random.Random(os.environ.get("HPSEARCH_SEED"))
slope, intercept = rng.gauss(0, 1), 0.0
for epoch in range(options.epochs):
    if options.shuffle:
        rng.shuffle(training)
    for x, y in training:
        error = slope * x + intercept - y
        slope -= options.learning_rate * error * x
        intercept -= options.learning_rate * error
    loss = sum((slope * x + intercept - y) ** 2 for x, y in validation) / len(validation)
    print(f"epoch {epoch}: val_loss={loss:.5f}")
