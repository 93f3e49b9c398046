"""The prompt, on a terminal."""
import os

import pexpect
import pytest

from tests.harness import TIMEOUT, WHYMEM

PROMPT = r"whymem \d+[^>\n]*(<1 s old\))?> "


@pytest.fixture
def open_prompt(ranks, tmp_path):
    opened = []

    def open_one(**env):
        env = {**os.environ, "HOME": str(tmp_path), "TERM": "xterm", "NO_COLOR": "1",
               "INPUTRC": os.devnull, **env}
        terminal = pexpect.spawn(WHYMEM, [str(ranks.pid)], env=env, encoding="utf-8",
                                 timeout=TIMEOUT, dimensions=(50, 200))
        terminal.delaybeforesend = None
        opened.append(terminal)
        terminal.expect(PROMPT)
        return terminal

    yield open_one
    for terminal in opened:
        terminal.close(force=True)


def enter(terminal, keys):
    terminal.send(keys + "\r")
    terminal.expect("\n")
    terminal.expect(PROMPT)
    return terminal.before


def leave(terminal):
    terminal.sendeof()
    terminal.expect(pexpect.EOF)
    terminal.close()
    return terminal.exitstatus


def test_it_opens_with_why_and_lets_the_target_run(open_prompt, ranks):
    terminal = open_prompt()
    assert "held by holders!g_list" in terminal.before and "snapshot" in terminal.after
    assert ranks.tracer() == 0 and ranks.count() == 0
    assert "Did you mean heap?" in enter(terminal, "haep")
    assert "Commands" in enter(terminal, "help")
    enter(terminal, "refresh")
    assert "snapshot" not in terminal.after
    assert leave(terminal) == 0


@pytest.mark.parametrize("keys, expected", [
    ("lea\t", "No block is lost"),
    ("owners g_li\t", "holders!g_list holds"),
    ("owners holders!z\t", "holders!z_near holds"),
    ("owners a local of hold_in_t\t", "a local of hold_in_thread holds"),
    ("blocks --b\tar\t", "mapped chunks"),
    ("blocks --own\tg_mes\t", "in 1 block"),
    ("who g_mes\t", "holders!g_message"),
    ("help thr\t", "--kernel"),
])
def test_completion(open_prompt, keys, expected):
    assert expected in enter(open_prompt(), keys)


def test_history_outlives_the_prompt(open_prompt, tmp_path):
    first = open_prompt()
    enter(first, "owners g_list")
    leave(first)
    assert (tmp_path / ".whymem_history").stat().st_mode & 0o777 == 0o600
    assert "holders!g_list holds" in enter(open_prompt(), "\x1b[A")


def test_ctrl_c_ends_the_command_and_not_the_prompt(open_prompt):
    terminal = open_prompt()
    terminal.send("sleep 1h\r")
    terminal.expect(r"Waiting \[ +\] +0%")
    terminal.sendintr()
    terminal.expect("interrupted")
    terminal.expect(PROMPT)
    terminal.send("half a line")
    terminal.expect("half a line")
    terminal.sendintr()
    terminal.expect(PROMPT)
    assert "No block is lost" in enter(terminal, "leaks")
    assert leave(terminal) == 0


def test_colour_only_on_a_terminal_that_wants_it(open_prompt, ranks):
    assert "\x1b[1m" in open_prompt(NO_COLOR="").before
    assert "\x1b[1m" not in open_prompt().before
    assert "\x1b" not in ranks.text("why")
