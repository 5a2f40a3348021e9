from check_layers import violations
from harness import ROOT


def test_includes_point_down():
    assert list(violations(ROOT / "src")) == []


def test_an_upward_include_is_found(tmp_path):
    for folder, header in [
        ("objects", "p2p/send.h"),
        ("launcher", "progress/global_lock.h"),
        ("io", "base/log.h"),
    ]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.c").write_text(f'#include <sys/uio.h>\n#include "{header}"\n')
    assert [problem.partition("a.c:2: ")[2] for problem in violations(tmp_path)] == [
        "launcher may not include from progress; use a hook",
        "objects may not include from p2p; use a hook",
    ]
