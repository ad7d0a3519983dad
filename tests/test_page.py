"""The page, in a browser and over plain HTTP, on a server that each test starts for itself."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from speedrun import UserError
from speedrun.run.folder import RunFolder
from speedrun.show.page.form import train_words
from speedrun.show.page.server import open_page
from speedrun.show.page.shelf import Shelf

SAMPLE = Path(__file__).with_name("format-1") / "ppo"
MARKUP = "<img src=x onerror=alert(1)> & %{x}"
expect.set_options(timeout=90_000)


@pytest.fixture
def served(tmp_path):
    with open_page(tmp_path / "runs", 0) as (server, address):
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        yield address
        server.shutdown()
        thread.join()
    for path in tmp_path.glob("runs/*"):
        RunFolder(path).ask_to_stop()


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        reason = "No browser for the page's tests: install Chromium, or name one in CHROMIUM."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """It fails if a script does, or if anything is asked of another address."""
    page, faults = browser.new_page(), []
    own = re.compile(r"http://127\.0\.0\.1:|data:|blob:|file:")
    page.route(lambda url: not own.match(url), lambda x: (faults.append(x.request.url), x.abort()))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("response", lambda x: x.status >= 500 and faults.append(x.url))
    yield page
    page.close()
    assert not faults


def points(page):
    return page.evaluate(
        "document.querySelector('#figures .js-plotly-plot')?.data?.[0]?.x.length ?? 0"
    )


def until(condition):
    ends = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < ends
        time.sleep(0.1)


def test_a_run_is_created_stopped_resumed_watched_and_deleted(page, served, tmp_path):
    page.goto(served)
    page.fill("#gamma", "2")
    page.click("#create")
    expect(page.locator("#refusal")).to_contain_text("gamma cannot be 2")
    for field, text in {"gamma": "0.98", "hidden": "16, 8", "steps": "1e9"}.items():
        page.fill(f"#{field}", text)
    page.fill("#more", "eval.max_steps=40\nthreads=1")
    page.click("#create")
    state, run = page.locator("#state"), tmp_path / "runs/cartpole-1"
    expect(state).to_contain_text("running")
    assert re.search(r"hidden = \[\s*16,\s*8,", (run / "config.toml").read_text())

    for turn in ("started", "resumed"):
        for _ in range(2):
            before = points(page)
            until(lambda before=before: points(page) > before)
        page.click("#stop")
        expect(state).to_contain_text("stopped")
        assert (run / "checkpoint/state.safetensors").exists()
        if turn == "started":
            page.click("#resume")
            expect(state).to_contain_text("running")

    page.click("#test")
    expect(page.locator("#tested")).to_contain_text("100 episodes")
    page.click("#watch")
    until(lambda: page.evaluate("document.querySelector('video')?.currentTime > 0"))
    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#delete")
    expect(page.locator("#runs")).to_contain_text("no runs here yet")
    assert not run.exists()


def test_names_stay_text_and_damage_breaks_nothing(page, served, tmp_path):
    odd, broken = (shutil.copytree(SAMPLE, tmp_path / "runs" / x) for x in (MARKUP, "broken"))
    with (odd / "metrics.jsonl").open("a") as file:
        file.write(json.dumps({"steps": 700, MARKUP: 1, "loss": "x"}) + '\n[1]\n{"steps": 8')
    (broken / "config.toml").write_text("algo = ")
    (broken / "metrics.jsonl").write_bytes(b"\xff\0\n")
    page.goto(served)
    expect(page.locator("tr", has_text="broken").locator(".badge")).to_have_text("broken")
    page.click("#chosen")
    for name in ("broken", MARKUP):
        page.get_by_role("option", name=name).click()
    page.keyboard.press("Escape")
    expect(page.locator(".legendtext")).to_have_text([MARKUP])
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_contain_text(MARKUP)
    expect(page.locator("h3", has_text="onerror")).to_have_text(MARKUP)
    assert not page.locator("img").count()

    subprocess.run(
        [sys.executable, "-m", "speedrun", "report", odd, "--out", "r.html", "--no-play"],
        check=True,
    )
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("h3", has_text="onerror")).to_have_text(MARKUP)
    assert page.locator(".scatterlayer .trace").count() > 5 and not page.locator("img").count()


def test_only_its_own_address_with_the_token_is_answered(served):
    address = urlsplit(served)

    def ask(path, method="GET", **headers):
        connection = http.client.HTTPConnection(address.hostname, address.port)
        connection.request(method, path, headers=headers)
        return connection.getresponse()

    assert address.hostname == "127.0.0.1"
    cookie = ask(f"/?{address.query}").getheader("Set-Cookie")
    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie
    cookie = cookie.partition(";")[0]
    for path in ("/", "/_dash-layout", "/assets/style.css"):
        assert ask(path).status == ask(f"{path}?token=%C3%A9").status == 403
        assert ask(path, Cookie=cookie).status == 200
        assert ask(path, Cookie=cookie, Host=f"example.invalid:{address.port}").status == 403
    for origin in ("null", "http://127.0.0.1:1"):
        assert ask("/_dash-update-component", "POST", Cookie=cookie, Origin=origin).status == 403
    assert ask("/films/..%2Fruns", Cookie=cookie).getheader("Content-Type").startswith("text/html")


def test_a_port_in_use_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="--port"):
        open_page(tmp_path, taken.getsockname()[1]).__enter__()


@pytest.mark.parametrize(
    ("target", "algo", "more"),
    [
        ("mine.py:Env", None, ""),
        ("module:CartPole-v1", None, ""),
        ("--config=a.toml", None, ""),
        ("cartpole", "mine.py:Learner", ""),
        ("cartpole", None, "algo=mine.py:Learner"),
        ("cartpole", None, "gamma=0.9\n env.id = mine.py:Env"),
        ("cartpole", None, "env={id='mine.py:Env'}"),
        ("cartpole", None, "network.encoder=mine.py:Net"),
        ("cartpole", None, "eval.env=mine.py:Env"),
        ("cartpole", None, "env.kwargs.xml_file=a.xml"),
        ("cartpole", None, "start_from=../other"),
    ],
)
def test_the_form_names_no_code_or_file(target, algo, more):
    with pytest.raises(UserError):
        train_words(target, algo, {}, more)


def test_only_runs_under_the_folder_are_read_or_deleted(tmp_path):
    root, outside = tmp_path / "runs", shutil.copytree(SAMPLE, tmp_path / "outside")
    run, linked = (shutil.copytree(SAMPLE, root / name) for name in ("group/seed-0", "linked"))
    (root / "link").symlink_to(outside)
    (linked / "config.toml").unlink()
    (linked / "config.toml").symlink_to(outside / "config.toml")
    (root / "site/checkpoint").mkdir(parents=True)
    for name in ("config.toml", "metrics.jsonl"):
        (root / "site" / name).touch()
    shelf = Shelf(root, tmp_path)
    assert list(shelf.runs()) == ["group/seed-0"]
    for name in ("../outside", str(outside), "link", "linked", "group", "site", ".", "", None):
        with pytest.raises(UserError, match="no such run"):
            shelf.delete(name)
    with RunFolder(run).locked(), pytest.raises(UserError, match="Another process"):
        shelf.delete("group/seed-0")
    shelf.delete("group/seed-0")
    assert [path.name for path in run.iterdir()] == ["value.txt"]  # which is not the run's
    assert (outside / "best.safetensors").exists()
