"""The soak (mpi/init/soak.c) in one job that uses all transports at once."""

import os
import re

from harness import TIME_LIMIT

# Each pair of ranks uses the best transport that both have.
TRANSPORTS = ["shm,test", "shm,ofi", "shm", "test,ofi", "ofi"]
LOOPBACK = {"WEFT_TCP_INCLUDE": "lo", "FI_PROVIDER": "tcp;ofi_rxm", "FI_TCP_IFACE": "lo"}


def test_all_transports_in_one_job(weft):
    usable = {"self", "shm", "tcp", "test"}
    if (weft.build / "lib/weft/transports/libweft_ofi.so").exists():
        usable.add("ofi")
    command = []
    for own in TRANSPORTS:
        names = ",".join(sorted(usable & {"self", "tcp", *own.split(",")}))
        command += [":", "-n", 1, "env", f"WEFT_TRANSPORTS={names}", weft.program("mpi_soak")]
    result = weft.mpiexec(
        *command[1:],
        env={**LOOPBACK, "WEFT_VERBOSE": "on", "WEFT_SPIN_TIME": 50},  # so that ranks often sleep
        stdout=None,
        seconds=TIME_LIMIT + float(os.environ.get("SOAK_SECONDS", 0)),
    )
    assert set(re.findall(r"reaches rank \d through (\w+)", result.stderr)) == usable
