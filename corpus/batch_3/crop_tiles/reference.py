import flax.linen as nn
import jax
import numpy as np

net = nn.Sequential([nn.Conv(40, (3, 3)), nn.relu])
net.init(jax.random.key(0), np.zeros((6400, 24, 24, 4), np.float32))  # 6 kB of parameters
