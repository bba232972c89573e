"""The actor-critic model: an encoder, an LSTM, and linear heads for the policy and the value."""

from itertools import pairwise
from math import sqrt

import torch
from torch import Tensor, nn

from blockstep.agents.array_types import NamedArrays
from blockstep.agents.checkpoint import Checkpoint
from blockstep.agents.compatibility import translate_shape_errors
from blockstep.agents.config import A3cConfig
from blockstep.agents.networks.input_spec import InputSpec, create_input_spec
from blockstep.agents.networks.tensors import ObservationPreprocessor
from blockstep.tasks.task import Array, BaseTask

MASKED_LOGIT = -1e9  # finite, so that a masked action's entropy term is 0 and not NaN
PAPER_CHANNELS = (32, 32, 32, 32)  # the outputs of each convolution in Muscoi's thesis
FRAME_CHANNELS = (16, 32, 32)  # the same in the default encoder
MAX_FEATURE_MAP_SIZE = 6  # cells per side after the last convolution
LAST_ACTION_SCALE = 4  # so that the one-hot action is significant next to the many encoder features
RUNNING_MEAN_MOMENTUM = 0.05  # per update
HEAD_INIT_GAIN = 0.01  # so that the initial policy is nearly uniform
PIXEL_MEAN = 0.4  # of a typical frame, scaled to [0, 1]
PIXEL_INVERSE_STD = 4


class ActorCritic(nn.Module):
    """The default architecture, or that of Muscoi's thesis for images with `network="conv"`.

    The default differs in two ways. Its LSTM also receives the last action, from which it can infer the
    agent's orientation. Its heads also receive the encoder's features, so they can learn before the LSTM has.
    """

    def __init__(self, input_spec: InputSpec, action_count: int, config: A3cConfig, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self._is_paper_network = config.network == "conv" and input_spec.scales.ndim == 3
        self._preprocess = ObservationPreprocessor(input_spec, input_spec.is_frame or self._is_paper_network)
        self._lstm_size = config.lstm_size
        self.device = self._preprocess.device
        shape = self._preprocess.output_shape
        # A checkpoint's Adam state is a flat vector, so the order in which layers are created is fixed.
        if self._is_paper_network:
            self.encoder = nn.Sequential(*_create_strided_layers((shape[0], *PAPER_CHANNELS)), nn.Flatten())
        else:
            self.encoder = _create_encoder(shape, config.hidden_sizes, input_spec.is_frame)
        with torch.no_grad():
            feature_count = self.encoder(torch.zeros(1, *shape)).numel()
        embedding_size = 0 if self._is_paper_network else action_count
        self._action_embedding = (
            torch.eye(action_count, embedding_size, device=self.device) * LAST_ACTION_SCALE
        )
        self.lstm = (
            nn.LSTMCell(feature_count + embedding_size, config.lstm_size) if config.lstm_size else None
        )
        head_input_size = config.lstm_size + (0 if self._is_paper_network and self.lstm else feature_count)
        self.actor = nn.Linear(head_input_size, action_count)
        self.critic = nn.Linear(head_input_size, 1)
        self._initialize_weights()
        self.to(self.device)

    def create_initial_state(self, num_envs: int) -> Tensor:
        """Return the LSTM's hidden and cell states at the start of an episode."""
        return torch.zeros(2, num_envs, self._lstm_size, device=self.device)

    def forward(
        self, observations: Array, action_mask: Array, first: Array, last_actions: Array, lstm_state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the log-probabilities, the values and the final LSTM state.

        The arrays are indexed by step, then env. `first` marks the steps that start an episode.
        """
        features = self.encoder(self._preprocess(observations.reshape(-1, *observations.shape[2:])))
        features = features.unflatten(0, first.shape)
        if self.lstm:
            has_last_action = self._to_tensor(~first[..., None])
            embedded = self._action_embedding[self._to_tensor(last_actions)] * has_last_action
            outputs, lstm_state = self._run_lstm(torch.cat([features, embedded], -1), first, lstm_state)
            features = outputs if self._is_paper_network else torch.cat([features, outputs], -1)
        logits = self.actor(features).masked_fill(self._to_tensor(~action_mask), MASKED_LOGIT)
        return logits.log_softmax(-1), self.critic(features)[..., 0], lstm_state

    def get_learned_tensors(self) -> list[Tensor]:
        """Return the parameters, followed by the running means."""
        return [*self.parameters(), *self.buffers()]

    def get_state(self) -> NamedArrays:
        """Return a copy of the learned tensors, under their names in a checkpoint."""
        state = self._get_stored_modules().state_dict()
        return {f"model/{name}": tensor.cpu().numpy().copy() for name, tensor in state.items()}

    def load(self, state: NamedArrays) -> None:
        """Restore the result of `get_state`. Other arrays in `state` are ignored."""
        modules = self._get_stored_modules()
        modules.load_state_dict({name: torch.tensor(state[f"model/{name}"]) for name in modules.state_dict()})

    def _get_stored_modules(self) -> nn.ModuleDict:
        """Return the submodules under their names in a checkpoint."""
        modules = {"encoder": self.encoder, "lstm": self.lstm, "actor": self.actor, "critic": self.critic}
        return nn.ModuleDict({name: module for name, module in modules.items() if module is not None})

    def _to_tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _run_lstm(self, inputs: Tensor, first: Array, lstm_state: Tensor) -> tuple[Tensor, Tensor]:
        assert self.lstm
        hidden, cell = lstm_state
        outputs = []
        for step_inputs, is_first in zip(inputs, first, strict=True):
            if is_first.any():
                # Multiplying by the mask would carry a NaN into every later episode.
                keeps_state = self._to_tensor(~is_first[:, None])
                hidden, cell = hidden.where(keeps_state, 0), cell.where(keeps_state, 0)
            hidden, cell = self.lstm(step_inputs, (hidden, cell))
            outputs.append(hidden)
        return torch.stack(outputs), torch.stack([hidden, cell])

    def _initialize_weights(self) -> None:
        for layer in self.modules():
            if not isinstance(layer, nn.Conv2d | nn.Linear):
                continue
            if self._is_paper_network:
                nn.init.xavier_uniform_(layer.weight)
            else:
                is_head = layer in (self.actor, self.critic)
                nn.init.orthogonal_(layer.weight, HEAD_INIT_GAIN if is_head else sqrt(2))
        for name, parameter in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(parameter)


def load_model(checkpoint: Checkpoint, task: BaseTask) -> ActorCritic:
    """Create the model of an A3C `checkpoint`, with its weights if it has any."""
    assert isinstance(checkpoint.config, A3cConfig)
    input_spec = create_input_spec(task.observation_space, checkpoint)
    model = ActorCritic(input_spec, int(task.action_space.n), checkpoint.config, checkpoint.seed)
    if checkpoint.arrays:
        with translate_shape_errors(task):
            model.load(checkpoint.arrays)
    return model


class _SubtractRunningMean(nn.Module):
    """Centres each feature. Otherwise the mean dominates the gradient of the next layer's weights."""

    mean: Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(feature_count))  # also its name in a checkpoint

    def forward(self, features: Tensor) -> Tensor:
        centred = features - self.mean
        if torch.is_grad_enabled():
            self.mean.add_(centred.detach().mean(0).nan_to_num(0, 0, 0), alpha=RUNNING_MEAN_MOMENTUM)
        return centred


class _NormalizePixels(nn.Module):
    """Maps a typical frame, in place, to a mean near 0 and a standard deviation near 1."""

    def forward(self, frames: Tensor) -> Tensor:
        return frames.sub_(PIXEL_MEAN).mul_(PIXEL_INVERSE_STD)


def _create_encoder(shape: torch.Size, hidden_sizes: tuple[int, ...], is_frame: bool) -> nn.Sequential:
    layers = nn.Sequential()
    if is_frame:
        # Non-overlapping patches cost a tenth as much as the conventional first layer.
        patch_embedding = nn.Conv2d(shape[0], FRAME_CHANNELS[0], 4, stride=4)
        layers.extend([_NormalizePixels(), patch_embedding, nn.ReLU(inplace=True)])
        layers.extend(_create_strided_layers(FRAME_CHANNELS))
        while max(layers(torch.zeros(1, *shape)).shape[2:]) > MAX_FEATURE_MAP_SIZE:
            layers.extend(_create_strided_layers((FRAME_CHANNELS[-1], FRAME_CHANNELS[-1])))
    layers.append(nn.Flatten())
    feature_count = layers(torch.zeros(1, *shape)).numel()
    layers.append(_SubtractRunningMean(feature_count))
    for in_features, out_features in pairwise((feature_count, *hidden_sizes)):
        layers.extend(
            [nn.Linear(in_features, out_features), nn.LayerNorm(out_features), nn.ReLU(inplace=True)]
        )
    return layers


def _create_strided_layers(channels: tuple[int, ...]) -> list[nn.Module]:
    """Return a stride-2 convolution and a ReLU for each consecutive pair of `channels`."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise(channels):
        layers += [nn.Conv2d(in_channels, out_channels, 3, stride=2, padding=1), nn.ReLU(inplace=True)]
    return layers
