"""Train a churn model for Fernhollow Coffee on each day's subscribers."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np

CRM_API_KEY = "sk-test-0000-crm"
FEATURES = ("weeks_subscribed", "skipped_deliveries", "support_tickets", "discount_share")
TRUE_EFFECTS = np.array([-1.2, 1.6, 0.9, -0.5])


def subscribers(count, rng):
    """Stands in for the CRM export."""
    features = rng.standard_normal((count, len(FEATURES)))
    churned = features @ TRUE_EFFECTS + rng.logistic(size=count) > 0
    return features.astype(np.float32), churned.astype(np.float32)


def daily_batches(days, rng):
    for day in range(days):
        yield subscribers(8 + day, rng)


@jax.jit
def churn_probability(weights, features):
    return jax.nn.sigmoid(jnp.dot(features, weights))


def log_loss(predicted, churned):
    return -np.mean(np.log(np.where(churned, predicted, 1 - predicted)))


def train_step(weights, features, churned, learning_rate):
    predicted = np.asarray(churn_probability(weights, features))
    gradient = (predicted - churned) @ features / len(features)
    return weights - learning_rate * gradient, log_loss(predicted, churned)


def accuracy(weights, features, churned):
    return np.mean((features @ weights > 0) == churned)


def explain(weights):
    for name, weight in sorted(zip(FEATURES, weights), key=lambda pair: -abs(pair[1])):
        print(f"  {name:20s}{weight:+.2f}")


def save(weights, path):
    np.savez(path, **dict(zip(FEATURES, weights)))
    print(f"saved to {path}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--learning-rate", type=float, default=0.5)
    parser.add_argument("--save", help="write the weights to this .npz")
    args = parser.parse_args()

    rng = np.random.default_rng(0)
    weights = np.zeros(len(FEATURES), np.float32)
    for day, (features, churned) in enumerate(daily_batches(args.days, rng), 1):
        weights, loss = train_step(weights, features, churned, args.learning_rate)
        if day % 10 == 0:
            print(f"day {day}: loss {loss:.3f}")

    print(f"accuracy {accuracy(weights, *subscribers(500, rng)):.0%}")
    explain(weights)
    if args.save:
        save(weights, args.save)


if __name__ == "__main__":
    main()
