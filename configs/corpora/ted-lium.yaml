# TED-LIUM 1 to 3.
table: "{split:data|train|dev|test}/stm/{talk}.stm"
line: "{recording} {side} {speaker} {start} {end} <{kind}> {text}"
audio: "{split}/sph/{talk}.*"
columns: {offset: start, end: end}
splits: {data: train}
skip: {text: [ignore_time_segment_in_scoring]}
copies: [legacy/train, speaker-adaptation]
may_be_unused: [TEDLIUM.*.dic, "*.glm", data/ctl, TEDLIUM_release*/doc, TEDLIUM_release*/LM]
