"""MMSE equalisation of a batch of MIMO-OFDM symbols, as one graph, checked and timed.

python examples/python/mmse.py [--device cuda] [--slots N]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import oprack

GRAPH_FILE = Path(__file__).resolve().parents[1] / "graphs" / "mmse.toml"
LEVELS = np.array([-3, -1, 1, 3]) / np.sqrt(10)  # 16-QAM's I and Q levels, for a mean power of 1.
SCALE = 2.0**-10  # The value of one step of the receiver's ADC.

Equaliser = Callable[[], torch.Tensor]


@dataclass(frozen=True)
class Reception:
    """The receiver's inputs, laid out as mmse.toml describes, and the symbols that were sent."""

    samples: NDArray[np.int16]
    channel: NDArray[np.complex64]
    noise: NDArray[np.complex64]
    prefix: int
    sent: NDArray[np.complex128]

    def tensors(self, device: str) -> list[torch.Tensor]:
        return [torch.from_numpy(x).to(device) for x in (self.samples, self.channel, self.noise)]


def simulate(
    slots: int,
    subcarriers: int = 1024,
    antennas: int = 8,
    streams: int = 4,
    symbols: int = 14,
    noise_power: float = 1e-3,
) -> Reception:
    """Sends random 16-QAM through a channel with echoes that the cyclic prefix covers."""
    random = np.random.default_rng(0)
    prefix = subcarriers * 9 // 128

    def gaussian(power: float, *shape: int) -> NDArray[Any]:
        return random.normal(0, np.sqrt(power / 2), (*shape, 2)).view(np.complex128)[..., 0]

    parts = random.choice(LEVELS, (slots, subcarriers, streams, symbols, 2))
    sent = parts.view(np.complex128)[..., 0]
    echoes = gaussian(1 / (prefix + 1), slots, prefix + 1, antennas, streams)
    channel = np.fft.fft(echoes, subcarriers, axis=1)
    signals = np.fft.ifft((channel @ sent).transpose(0, 3, 2, 1), norm="ortho")
    signals = np.concatenate([signals[..., subcarriers - prefix :], signals], axis=-1)
    signals += gaussian(noise_power, *signals.shape)
    samples = np.round(np.stack([signals.real, signals.imag], axis=-1) / SCALE)
    return Reception(
        samples.astype(np.int16, order="C"),
        channel.astype(np.complex64, order="C"),
        noise_power * np.eye(streams, dtype=np.complex64),
        prefix,
        sent,
    )


def with_oprack(reception: Reception, device: str) -> Equaliser:
    samples, channel, noise = reception.tensors(device)
    graph = oprack.Graph(GRAPH_FILE)
    return lambda: graph(samples, channel, noise, prefix=reception.prefix, scale=SCALE)


def with_pytorch(reception: Reception, device: str) -> Equaliser:
    samples, channel, noise = reception.tensors(device)

    def equalise() -> torch.Tensor:
        signals = torch.view_as_complex(samples[..., reception.prefix :, :] * SCALE)
        received = torch.fft.fft(signals, norm="ortho").permute(0, 3, 2, 1)
        inverse, _ = torch.linalg.inv_ex(channel.mH @ channel + noise)
        return inverse @ channel.mH @ received

    return equalise


def with_numpy(reception: Reception) -> NDArray[Any]:
    """The reference, in double precision."""
    signals = reception.samples[..., reception.prefix :, :] @ [SCALE, SCALE * 1j]
    received = np.fft.fft(signals, norm="ortho").transpose(0, 3, 2, 1)
    channel = reception.channel.astype(np.complex128)
    adjoint = channel.conj().swapaxes(-2, -1)
    return np.linalg.solve(adjoint @ channel + reception.noise, adjoint @ received)


def symbol_errors(estimates: NDArray[Any], sent: NDArray[Any]) -> int:
    """How many estimates are nearer to another point of the constellation than to the one sent."""
    borders = (LEVELS[:-1] + LEVELS[1:]) / 2
    real, imag = (LEVELS[np.digitize(part, borders)] for part in (estimates.real, estimates.imag))
    return int(np.count_nonzero(real + 1j * imag != sent))


def median_seconds(equalise: Equaliser, device: str, duration: float = 0.5) -> float:
    times: list[float] = []
    while sum(times) < duration or len(times) < 5:
        start = time.perf_counter()
        equalise()
        if device != "cpu":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--slots", type=int, default=8, help="of 14 symbols each")
    options = parser.parse_args()

    reception = simulate(options.slots)
    reference = with_numpy(reception)
    print(f"{reception.sent.size} values of 16-QAM: 4 streams, 8 antennas, 1024 subcarriers")
    for name, prepare in (("oprack", with_oprack), ("PyTorch", with_pytorch)):
        equalise = prepare(reception, options.device)
        estimates = equalise().cpu().numpy()
        difference = np.abs(estimates - reference).max()
        print(
            f"{name:8} {median_seconds(equalise, options.device) * 1e3:8.3f} ms, "
            f"at most {difference:.1e} from NumPy, "
            f"{symbol_errors(estimates, reception.sent)} symbol errors"
        )
        if not difference < 1e-3:
            raise SystemExit(f"{name} differs from NumPy")


if __name__ == "__main__":
    main()
