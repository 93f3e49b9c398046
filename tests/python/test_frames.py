"""`threads` has the frames that Python's own traceback module gives."""
from tests.harness import row
from tests.python.versions import SCRIPTS


def check_frames(threads, stacks):
    for name, stack in stacks.items():
        thread = row(threads, name=name)
        assert thread["complete"]
        assert [[frame["function"], frame["file"], frame["line"]] for frame in thread["frames"]
                if frame["kind"] == "python"] == stack
    # The native frames of sorted() lie between its caller and its callback.
    kinds = "".join(frame["kind"][0] for frame in row(threads, name="recursing")["frames"])
    assert kinds.strip("n").startswith("pn") and kinds.endswith("n")
    frames = [frame for frame in row(threads, name="building")["frames"] if not frame["inlined"]]
    below = [frame for above, frame in zip(frames, frames[1:])
             if above["kind"] == "python" != frame["kind"]]
    assert all((frame["function"] or "_PyEval_").startswith("_PyEval_") for frame in below), below


def test_frames(python, start, tmp_path):
    target = start(python, SCRIPTS / "waiting.py").settle()
    for subject in target, target.save(tmp_path / "saved"), target.gcore(tmp_path):
        check_frames(subject.ask("threads"), target.facts)
