import base64
import json
import signal
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import Listening, wait_for


@contextmanager
def web_server(statuses):
    """Answers with these statuses in turn, then with 200. None is no answer at all."""
    posts, done = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = statuses.pop(0) if statuses else 200
            posts.append(
                (
                    status,
                    self.headers["Authorization"],
                    json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
                )
            )
            if status is None:
                done.wait()
                return
            self.send_response(status)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://me:hunter2@127.0.0.1:{server.server_port}/hunter2", posts
        finally:
            done.set()
            server.shutdown()


def test_messages_arrive_in_order_after_errors_and_time_outs(clip, tmp_path):
    with web_server([500, None]) as (url, posts):
        (tmp_path / "rtsed.toml").write_text(f'[webhook]\nurl = "{url}"\ntimeout_seconds = 1')
        with Listening("-", "--rate", 16_000, "--config", tmp_path / "rtsed.toml") as listener:
            listener.feed(clip)
            assert listener.finish() == 0
    assert [body for status, _, body in posts if status == 200] == listener.records != []
    assert posts[0][1] == f"Basic {base64.b64encode(b'me:hunter2').decode()}"


def test_retries_are_bounded(clip):
    with web_server([500] * 4) as (url, posts), Listening("-", "--rate", 16_000, "--webhook", url) as listener:
        listener.feed(clip)
        wait_for(lambda: listener.warned("dropped after 4 tries"))
        assert listener.finish() == 0
    assert [body for status, _, body in posts if status == 200] == listener.records[1:]
    assert not listener.warned("hunter2")


def test_a_silent_server_delays_neither_detection_nor_the_exit(clip):
    with web_server([None] * 99) as (url, posts), Listening("-", "--rate", 16_000, "--webhook", url) as listener:
        listener.feed(clip)
        wait_for(lambda: len(listener.starts()) == 3 and posts)
        assert {body["label"] for _, _, body in posts} == {"car_horn"}
        assert listener.finish(signal.SIGTERM) == 0
        assert listener.warned("not delivered")
