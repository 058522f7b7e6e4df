"""RTSP and HTTP streams."""

import ssl
from collections.abc import Generator

import av

from rtsed.samples import Block
from rtsed.sources.decoding import Decoder
from rtsed.sources.live import STALL_SECONDS, SourceDown, pick_channel

_OPEN_SECONDS = 10.0
_SMALLEST_BLOCK = 160
_OPTIONS = {
    "protocol_whitelist": "http,https,httpproxy,rtsp,rtsps,rtp,tcp,tls,udp,crypto",  # Never `file`.
    "tls_verify": "1",
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "audio",
    "analyzeduration": "500000",
    "max_probe_packets": "8",
    "max_size": "1024",  # WAV's packets, which otherwise hold a tenth of a second.
    "ignore_length": "1",
    "seekable": "0",
}


class NetworkStream:
    endless = True
    jitter_seconds = STALL_SECONDS + 1
    silence_hint = "audio is probably switched off or muted in the camera's settings"

    def __init__(self, name: str, url: str, channel: int | None) -> None:
        self.name, self._url, self._channel = name, url, channel

    def blocks(self) -> Generator[Block, None, None]:
        authorities = ssl.get_default_verify_paths().cafile
        options = _OPTIONS | ({"ca_file": authorities} if authorities else {})
        try:
            timeout = (_OPEN_SECONDS, STALL_SECONDS)
            with av.open(self._url, container_options=options, timeout=timeout) as container:
                decoder = Decoder(container, "the stream", STALL_SECONDS)
                for block in decoder.blocks(_SMALLEST_BLOCK):
                    yield pick_channel(block, self._channel)
                if decoder.failure:
                    raise decoder.failure
        except av.ExitError:
            raise SourceDown(f"no audio for {STALL_SECONDS:g} s") from None
        except av.FFmpegError as error:
            raise SourceDown(error.strerror) from None  # The whole error has the URL, and so the password.
        raise SourceDown("the stream ended")
