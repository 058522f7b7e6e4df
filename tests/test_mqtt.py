"""Against a real Mosquitto."""

import json
import subprocess
from contextlib import contextmanager

import pytest
from paho.mqtt import client as paho

from servers import Broker
from support import CLIP_LABELS, Listening, program, wait_for


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path)
    broker.start()
    yield broker
    broker.stop()


@contextmanager
def subscriber(broker):
    client, received, subscribed = paho.Client(paho.CallbackAPIVersion.VERSION2, "home", clean_session=False), [], []
    client.on_message = lambda _client, _data, message: received.append((message.topic, message.payload.decode()))
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.reconnect_delay_set(1, 1)
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#", qos=1)
    client.loop_start()
    wait_for(lambda: subscribed)
    yield client, received
    client.disconnect()
    client.loop_stop()


def payloads(received, ending):
    return [payload for topic, payload in received if topic.endswith(ending)]


def test_discovery_states_birth_and_last_will(broker, clip):
    arguments = "front #1+=-", "--rate", 16_000, "--labels", "siren,cat", "--mqtt", f"mqtt://127.0.0.1:{broker.port}"
    with subscriber(broker) as (client, received), Listening(*arguments) as listener:
        sensor = json.loads(wait_for(lambda: payloads(received, "/siren/config"))[0])
        listener.feed(clip)
        wait_for(lambda: payloads(received, sensor["state_topic"])[-2:] == ["ON", "OFF"])
        assert [json.loads(text) for text in payloads(received, sensor["json_attributes_topic"])] == wait_for(
            lambda: listener.records[1:] and listener.records
        )
        assert sensor["device"]["name"] == "front #1+" and len(payloads(received, "/config")) == 2
        assert [dict(received)[item["topic"]] for item in sensor["availability"]] == ["online", "online"]
        client.publish("homeassistant/status", "online")
        wait_for(lambda: len(payloads(received, "/config")) == 4)
        listener.process.kill()
        wait_for(lambda: dict(received)[sensor["availability"][0]["topic"]] == "offline")


def test_events_during_an_outage_arrive_after_it(broker, clip):
    with (
        subscriber(broker) as (_, received),
        Listening("-", "--rate", 16_000, "--mqtt", f"mqtt://127.0.0.1:{broker.port}") as listener,
    ):
        wait_for(lambda: payloads(received, "/speech/state"))
        broker.stop()
        listener.feed(clip)
        wait_for(lambda: len(listener.starts()) == len(CLIP_LABELS))
        broker.start()
        wait_for(lambda: len(payloads(received, "/event")) >= 5)
        assert listener.finish() == 0
        wait_for(lambda: [json.loads(text) for text in payloads(received, "/event")] == listener.records)
        wait_for(lambda: {payload for topic, payload in dict(received).items() if topic.endswith("/state")} == {"OFF"})


def test_certificates_and_passwords_are_checked(tmp_path, clip):
    key, certificate, users = tmp_path / "key.pem", tmp_path / "cert.pem", tmp_path / "users"
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run([program("openssl"), *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", users, "me", "hunter/2"], check=True)
    broker = Broker(tmp_path, f"certfile {certificate}", f"keyfile {key}", f"password_file {users}")
    broker.start()
    try:
        for password, trust, complaint in (
            ("hunter%2F2", False, "certificate"),
            ("hunter3", True, "refused"),
            ("hunter%2F2", True, None),
        ):
            url = f"mqtts://me:{password}@127.0.0.1:{broker.port}"
            (tmp_path / "rtsed.toml").write_text(f'[mqtt]\nurl = "{url}"\n' + 'ca_file = "cert.pem"' * trust)
            with Listening("-", "--rate", 16_000, "--config", tmp_path / "rtsed.toml") as listener:
                listener.feed(clip)
                if complaint:
                    wait_for(lambda complaint=complaint: listener.warned(complaint))
                else:
                    assert (listener.finish(), listener.warnings) == (0, [])
                assert not listener.warned("hunter")
    finally:
        broker.stop()
