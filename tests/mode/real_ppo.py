"""Stable-Baselines3's PPO with its defaults, on discrete and on continuous actions."""

from stable_baselines3 import PPO

import samebits

# How each fingerprint starts, with the pinned packages.
EXPECTED = {"ppo, CartPole": "74efe4a725ff3b09", "ppo, Pendulum": "9ae9d7499c70256d"}


def _learn(environment, rollouts):
    model = PPO("MlpPolicy", environment, seed=0)
    model.learn(rollouts * model.n_steps)
    returns = [float(episode["r"]) for episode in model.ep_info_buffer]
    return returns, model.policy.state_dict(), model.policy.optimizer.state_dict()["state"]


def checks():
    with samebits.reproducible():
        balanced, swung = _learn("CartPole-v1", 3), _learn("Pendulum-v1", 1)
    assert sum(balanced[0][-30:]) / 30 > 35  # A random policy lasts about 22 steps.
    yield "ppo, CartPole", balanced
    yield "ppo, Pendulum", swung
