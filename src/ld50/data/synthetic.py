"""Made-up network flows of a supply chain, for the demo and for tests. No row is real."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Traffic(NamedTuple):
    label: str
    share: float
    protocol: str
    services: tuple[str, ...]
    states: tuple[str, ...]
    typical: tuple[float, float, float, float]  # seconds, bytes out, bytes in, flows a minute
    failures: float  # the share of the host's recent flows that failed


PARTIES = ("supplier", "factory", "carrier", "warehouse", "retailer")
OK = ("closed",) * 12 + ("reset",)
TRAFFIC = (
    Traffic("benign", 0.30, "tcp", ("https", "https", "http"), OK, (1.2, 900, 9000, 12), 0.04),
    Traffic("benign", 0.14, "tcp", ("edi", "sftp"), OK, (9, 40_000, 1500, 3), 0.03),
    Traffic("benign", 0.14, "tcp", ("mqtt", "modbus"), OK, (0.3, 140, 90, 40), 0.03),
    Traffic("benign", 0.10, "udp", ("dns",), ("closed",), (0.03, 70, 160, 25), 0.02),
    Traffic("benign", 0.02, "tcp", ("ssh",), OK, (60, 5000, 20_000, 2), 0.1),
    Traffic("flood", 0.13, "tcp", ("https", "http"), ("half-open",), (0.01, 60, 5, 500), 0.85),
    Traffic("scan", 0.07, "tcp", ("other", "ssh"), ("refused", "reset"), (0.01, 50, 9, 99), 0.7),
    Traffic("brute-force", 0.04, "tcp", ("ssh", "sftp"), OK, (3, 1500, 2200, 35), 0.4),
    Traffic("exfiltration", 0.03, "tcp", ("https", "sftp"), OK, (80, 600_000, 2500, 3), 0.04),
    Traffic("beacon", 0.03, "udp", ("dns",), ("closed",), (0.08, 260, 330, 7), 0.05),
)  # fmt: skip


def synthetic_traffic(rows: int = 10_000, seed: int = 0) -> pd.DataFrame:
    """Flows sent by five parties, each with its own mix of traffic; 30% are attacks."""
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(rows, [kind.share for kind in TRAFFIC]).tolist()
    parts = [_flows(kind, count, rng) for kind, count in zip(TRAFFIC, counts, strict=True)]
    return pd.concat(parts).iloc[rng.permutation(rows)].reset_index(drop=True)


def _flows(kind: Traffic, count: int, rng: np.random.Generator) -> pd.DataFrame:
    size = rng.standard_t(6, (count, 1)).clip(-6, 6)  # one heavy-tailed factor ties the columns
    spread = 0.55 * rng.normal(size=(count, 4)) + size * [0.5, 0.6, 0.6, 0]
    duration, sent, received, rate = (np.array(kind.typical) * np.exp(spread)).T
    return pd.DataFrame(
        {
            "party": rng.choice(PARTIES, count, p=rng.dirichlet(np.full(len(PARTIES), 12))),
            "protocol": kind.protocol,
            "service": rng.choice(kind.services, count),
            "state": rng.choice(kind.states, count),
            "duration": duration.round(3),
            "bytes_out": sent.astype(int),
            "bytes_in": received.astype(int),
            "packets": 1 + rng.poisson((sent + received) / 900),
            "flows_per_minute": 1 + rng.poisson(rate),
            "failure_rate": rng.beta(12 * kind.failures, 12 * (1 - kind.failures), count).round(2),
            "off_hours": rng.binomial(1, 0.2 if kind.label == "benign" else 0.5, count),
            "label": kind.label,
        }
    )
