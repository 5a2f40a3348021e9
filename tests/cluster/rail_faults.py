"""Usage, on node1 of a cluster with four rails: rail_faults.py SEED COUNT JOB...

Cuts, resets and restores rails 1 to 3 at random while the job runs the step "traffic" of
rail_steps.c. After each fault that leaves a rail, the traffic has to go on.
Rail 0 is the launcher's.
"""

import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

RAILS = (1, 2, 3)
SHAPE = "tbf rate 50mbit burst 32kb latency 20ms"
NEIGHBOUR = "10.77.{rail}.{other} dev rail{rail}"
CUTS = {  # and how each is undone
    "taken down": ("ip link set rail{rail} down", "ip link set rail{rail} up"),
    "cut one way": (
        f"ip neighbour replace {NEIGHBOUR} lladdr 02:00:00:00:00:99",
        f"ip neighbour delete {NEIGHBOUR}",
    ),
    "jammed at the sender": (
        "tc qdisc replace dev rail{rail} root pfifo limit 0",
        f"tc qdisc replace dev rail{{rail}} root {SHAPE}",
    ),
}
RESET = "ss --tcp --kill state established dst 10.77.{rail}.{other}"


class Host:
    def __init__(self, number, *shell):
        self.other = 3 - number
        self.shell = subprocess.Popen(
            shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )

    def run(self, command, rail):
        print(
            command.format(rail=rail, other=self.other),
            ">/dev/null; echo $?",
            file=self.shell.stdin,
        )
        assert self.shell.stdout.readline() == "0\n", command


def await_rounds(job, count):
    """Returns the seconds that the slowest of them took."""
    rounds, longest = Path("rounds"), 0.0
    rounds.touch()
    for _ in range(count):
        start, before = time.monotonic(), rounds.stat().st_size
        while rounds.stat().st_size == before:
            assert job.poll() is None, "the job has ended"
            assert time.monotonic() - start < 40, "the traffic stands still"
            time.sleep(0.01)
        longest = max(longest, time.monotonic() - start)
    return longest


def main():
    choose = random.Random(sys.argv[1])
    hosts = [Host(1, "sh"), Host(2, "ssh", "node2", "sh")]
    for host in hosts:
        for rail in RAILS:
            host.run(f"tc qdisc add dev rail{{rail}} root {SHAPE}", rail)
    job = subprocess.Popen(sys.argv[3:], stdin=subprocess.DEVNULL)
    await_rounds(job, 3)
    remedies, done, longest = {}, Counter(), 0.0
    for _ in range(int(sys.argv[2])):
        host, rail = choose.choice(hosts), choose.choice(RAILS)
        if rail in remedies:
            fault = "restored"
            host, command = remedies.pop(rail)
        elif choose.random() < 0.5:
            fault, command = "reset", RESET
        else:
            fault = choose.choice(list(CUTS))
            command, remedy = CUTS[fault]
            remedies[rail] = host, remedy
        host.run(command, rail)
        done[fault] += 1
        time.sleep(choose.random() / 10)
        if len(remedies) < len(RAILS) and choose.random() < 0.75:  # or the next fault overlaps
            seconds = await_rounds(job, 2)
            longest = max(longest, seconds)
            print(f"{seconds:4.1f} s after rail {rail} was {fault}; cut: {sorted(remedies)}")
    for rail, (host, remedy) in list(remedies.items())[:1]:
        host.run(remedy, rail)
    Path("stop").touch()
    assert job.wait() == 0
    print(f"{dict(done)}; {Path('rounds').stat().st_size} rounds, the longest of {longest:.1f} s")


main()
