from check_layers import violations
from harness import ROOT


def test_includes_point_down():
    assert list(violations(ROOT / "src")) == []


def test_an_upward_include_is_found(tmp_path):
    for folder, header in [("core", "p2p/send.h"), ("cli", "core/lane.h"), ("io", "base/log.h")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.c").write_text(f'#include <sys/uio.h>\n#include "{header}"\n')
    assert [problem.partition("a.c:2: ")[2] for problem in violations(tmp_path)] == [
        "cli may not include from core; use a hook",
        "core may not include from p2p; use a hook",
    ]
