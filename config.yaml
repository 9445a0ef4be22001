# The Home Assistant add-on. It is here because the Supervisor builds the Dockerfile beside it.
name: whovox
slug: whovox
version: 0.1.0.dev0
description: Tells a voice assistant who spoke, as a speech-to-text proxy.
arch: [aarch64, amd64]
discovery: [wyoming]
services: ["mqtt:want"]
stdin: true
ports:
  10350/tcp: null
ports_description:
  10350/tcp: Wyoming, which has no authentication. Home Assistant does not need it published.
options:
  upstream: tcp://core-whisper:10300
  unknown_speakers: pass
  tag: false
  allow_enrolment: false
schema:
  upstream: match(^tcp://.+:\d+$)
  unknown_speakers: list(pass|reject|closed_set)
  tag: bool
  allow_enrolment: bool
  threshold: float?
