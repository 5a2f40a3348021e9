#!/usr/bin/python3
"""Time what Weft does for RDMA fabrics, without a NIC.

    fabric.py           both parts, with Weft from ./build
    fabric.py pinning   the registration cache and the pipeline, each on and off
    fabric.py mpich     Weft beside MPICH 5, on the same libfabric and provider

`pinning` runs on the test transport, which really pins pages; `cmake --build build --target tests`
builds it. `mpich` installs the peers as yardstick.py does, and exits 1 if Weft is the slower.
Figures are microseconds, from the round with the median ratio; a ratio above 1 is a gain.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import yardstick
from yardstick import CACHE, Contestant

PROVIDERS = ["tcp", "tcp;ofi_rxm"]
CASES = ["latency_8B", "dirty_4MiB", "stream_4MiB"]


def compare(title: str, case: str, ours: Contestant, rival: Contestant, rounds: int) -> float:
    """Prints one line, and gives the rival's time over ours."""
    played = yardstick.play(f"tcp:{case}", [replace(ours, name="weft"), rival], rounds)
    played.sort(key=lambda times: yardstick.lead(times, [rival.name]))
    middle = played[(len(played) - 1) // 2]
    ratio = yardstick.lead(middle, [rival.name])
    print(
        f"{title:28}{ours.name:>12}{middle['weft'] or 0:9.1f}"
        f"{rival.name:>14}{middle[rival.name] or 0:9.1f}   ratio {ratio:.2f}",
        flush=True,
    )
    return ratio


def time_pinning(prefix: Path, rounds: int) -> bool:
    program = yardstick.build([f"{prefix}/bin/mpicc"], "registration.c", "registration.weft")
    env = {
        "WEFT_TRANSPORTS": "self,test",
        "WEFT_TRANSPORT_PATH": f"{prefix}/tests/transports",
        "TEST_TRANSPORT": "calm",
        "WEFT_REGISTRATION_CACHE_ALL": "on",
    }
    ratios = []
    for case, feature, switch in [
        ("reused", "cache", {"WEFT_REGISTRATION_CACHE": "off"}),
        ("fresh", "pipeline", {"WEFT_REGISTRATION_PIECE": "4M"}),
    ]:
        on = Contestant(feature, [f"{prefix}/bin/mpiexec"], program, env)
        off = replace(on, name=f"no {feature}", env={**env, **switch})
        ratios.append(compare(f"{case} 4 MiB buffer", case, on, off, rounds))
    return all(ratios)


def time_beside_mpich(prefix: Path, providers: list[str], rounds: int) -> bool:
    mpich = next(who for who in yardstick.peers() if who.name == "mpich")
    weft = yardstick.weft(prefix)
    ratios = []
    for provider in providers:
        shared = {"FI_PROVIDER": provider}
        mpich.group_env["tcp"] = {
            **shared,
            "MPIR_CVAR_CH4_NETMOD": "ofi",
            "MPIR_CVAR_NOLOCAL": "1",
        }
        weft.group_env["tcp"] = {
            **shared,
            "WEFT_TRANSPORTS": "self,ofi",
            "WEFT_OFI_LIBRARY": f"{CACHE}/mpich/lib/libfabric.so.1",
        }
        ratios += [compare(f"{provider} {case}", case, weft, mpich, rounds) for case in CASES]
    return min(ratios) >= 1


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=["pinning", "mpich"])
    parser.add_argument("--weft", type=Path, default=Path("build"), help="holds bin/ and lib/")
    parser.add_argument("--provider", action="append", help=f"in place of {PROVIDERS}")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    if args.part != "pinning":
        yardstick.install_peers()
    yardstick.stay_on_loopback()
    yardstick.build(["cc"], "floor.c", "floor")
    held = args.part == "mpich" or time_pinning(args.weft.resolve(), args.rounds)
    if args.part != "pinning":
        held &= time_beside_mpich(args.weft.resolve(), args.provider or PROVIDERS, args.rounds)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
