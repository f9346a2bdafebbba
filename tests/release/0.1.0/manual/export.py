import pathlib
import tempfile

import indexjit as ij

step = ij.compile("out[dst] += w[:, None] * h[src]")
types = ["out:f32[nodes,64]", "dst:i32[edges]", "w:f32[edges]", "h:f32[nodes,64]", "src:i32[edges]"]
with tempfile.TemporaryDirectory() as folder:
    step.export("pass_messages", types, folder)
    assert "int pass_messages(float* out," in pathlib.Path(folder, "pass_messages.h").read_text()
