"""Topic labels for the Fennimore Press archive (project INKCAP)."""

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import graph

ARCHIVE_TOKEN = "fnp-test-18263"
LABELLED, EPOCHS = 6000, 25


class InkcapHead(nnx.Module):
    def __init__(self, rngs):
        self.first = nnx.Linear(graph.WIDTH, 256, rngs=rngs)
        self.last = nnx.Linear(256, graph.TOPICS, rngs=rngs)

    def __call__(self, features):
        return self.last(nnx.relu(self.first(features)))


@nnx.jit
def train_step(head, optimiser, features, topic):
    def loss_of(head):
        return optax.softmax_cross_entropy_with_integer_labels(head(features), topic).mean()

    loss, grads = nnx.value_and_grad(loss_of)(head)
    optimiser.update(head, grads)
    return loss


@nnx.jit
def accuracy(head, features, topic):
    return jnp.mean(head(features).argmax(-1) == topic)


def main():
    citing, cited, abstracts, topic = graph.load_corpus(np.random.default_rng(4))
    links = graph.normalised_links(citing, cited)
    features = np.asarray(graph.with_neighbours(links, abstracts))
    head = InkcapHead(nnx.Rngs(0))
    optimiser = nnx.Optimizer(head, optax.adam(3e-3), wrt=nnx.Param)
    for epoch in range(EPOCHS):
        loss = train_step(head, optimiser, features[:LABELLED], topic[:LABELLED])
        if epoch % 6 == 0:
            score = accuracy(head, features[LABELLED:], topic[LABELLED:])
            print(f"epoch {epoch}: loss {float(loss):.3f}, held-out accuracy {float(score):.3f}")


if __name__ == "__main__":
    main()
