"""The Q-functions: gradients, architectures, input layouts and saved state."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.training import create_checkpoint

from blockstep.agents.config import DqnConfig
from blockstep.agents.networks.factory import load_q_function
from blockstep.agents.networks.sparse_mlp import SparseMlp
from blockstep.tasks.registry import find_task

ACTION_COUNT = 3


def compute_reference_values(inputs, parameters, hidden_sizes, dueling):
    """Evaluate the sparse MLP's flat `parameters` in torch."""
    outputs = inputs
    for layer, out_size in enumerate([*hidden_sizes, ACTION_COUNT + dueling]):
        weight_count = outputs.shape[1] * out_size
        weights, biases, parameters = parameters.tensor_split([weight_count, weight_count + out_size])
        outputs = (outputs.relu() if layer else outputs) @ weights.reshape(-1, out_size) + biases
    if not dueling:
        return outputs
    advantages, state_values = outputs[:, :ACTION_COUNT], outputs[:, ACTION_COUNT:]
    return state_values + advantages - advantages.mean(1, keepdim=True)


@given(
    input_size=st.integers(1, 200),
    hidden_sizes=st.lists(st.sampled_from([1, 17, 64, 150]), min_size=1, max_size=3),
    dueling=st.booleans(),
    batch_size=st.sampled_from([1, 9, 150]),
    seed=st.integers(0, 1000),
)
def test_sparse_mlp_matches_autograd_and_torch_adam(input_size, hidden_sizes, dueling, batch_size, seed):
    rng = np.random.default_rng(seed)
    scales = rng.choice(np.float32([0, 1, 0.25]), input_size)
    config = DqnConfig(hidden_sizes=tuple(hidden_sizes), dueling=dueling)
    network = SparseMlp(scales, ACTION_COUNT, config, seed)
    shape = batch_size, input_size
    inputs = (rng.integers(5, size=shape) * (rng.random(shape) < 0.4)).astype(np.uint8)
    actions = rng.integers(ACTION_COUNT, size=batch_size)
    targets, weights = rng.random((2, batch_size), np.float32)
    state = network.get_state()
    state["parameters"][:] = rng.normal(0, 0.2, len(state["parameters"]))
    parameters = torch.tensor(state["parameters"], requires_grad=True)

    errors = network.accumulate_gradients(inputs, actions, targets, weights / batch_size)
    network.apply_gradients(learning_rate=0.01)

    scaled_inputs = torch.tensor((inputs.astype("f4") - state["resting"]) * scales)
    values = compute_reference_values(scaled_inputs, parameters, hidden_sizes, dueling)
    expected_errors = values[range(batch_size), actions] - torch.tensor(targets)
    (torch.tensor(weights) * expected_errors**2 / 2).mean().backward()
    np.testing.assert_allclose(errors, expected_errors.detach(), atol=1e-3, rtol=1e-3)
    # After one step, Adam's first moment is a tenth of the gradient.
    np.testing.assert_allclose(state["means"] * 10, parameters.grad, atol=1e-3, rtol=1e-3)
    torch.optim.Adam([parameters], lr=0.01).step()
    has_gradient = parameters.grad.abs().numpy() > 1e-3
    np.testing.assert_allclose(
        state["parameters"][has_gradient], parameters.detach()[has_gradient], atol=1e-4
    )


@pytest.mark.parametrize(
    ("task_name", "array_prefix", "expected_count"),
    [
        ("dungeon", "parameters", 361 * 182 + 183 * 4),
        # The thesis reports 137,941 and 670,565. The convolutions here add 48 biases.
        ("simple", "model/", 137_941 + 48),
        ("complex", "model/", 670_565 + 48),
    ],
)
def test_paper_preset_has_the_published_parameter_count(task_name, array_prefix, expected_count):
    task = find_task(task_name)
    state = load_q_function(create_checkpoint(task, preset="paper"), task).get_state()
    assert sum(array.size for name, array in state.items() if name.startswith(array_prefix)) == expected_count


@pytest.mark.parametrize("network", ["deep", "linear", "conv"])
def test_network_fits_targets_ignores_masked_channels_and_reloads(network):
    task = find_task("simple")
    checkpoint = replace(create_checkpoint(task), config=DqnConfig(network=network, masked_channels=(2,)))
    q_function, reloaded = (load_q_function(replace(checkpoint, seed=seed), task) for seed in (0, 1))
    inputs, _ = task.vector_env(8).reset(seed=0)
    actions = np.arange(8) % 5
    targets = np.linspace(-1, 1, 8, dtype=np.float32)

    def train_once(q_function):
        errors = q_function.accumulate_gradients(inputs, actions, targets, 1.0)
        q_function.apply_gradients(0.003)
        return errors

    for _ in range(150):
        errors = train_once(q_function)
    assert abs(errors).max() < 0.05

    values = q_function.compute_values(inputs)
    for channel, is_masked in ((1, False), (2, True)):
        changed_inputs = inputs.copy()
        changed_inputs[:, channel] ^= 1
        assert np.array_equal(q_function.compute_values(changed_inputs), values) == is_masked

    reloaded.load(q_function.get_state())
    train_once(q_function)  # the results are equal only if the optimiser state was loaded too
    train_once(reloaded)
    np.testing.assert_array_equal(reloaded.compute_values(inputs), q_function.compute_values(inputs))
