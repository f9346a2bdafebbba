"""Our declarations of XLA's C interface, against the header that jaxlib ships."""

import subprocess
from pathlib import Path

import jax

ROOT = Path(__file__).parents[3]

FIELDS = {
    ("Extension", "Chained"): {"type": "type", "next": "next"},
    ("Version", "Api_Version"): {"major": "major_version", "minor": "minor_version"},
    ("Metadata", "Metadata"): {"version": "api_version", "traits": "traits"},
    ("MetadataExtension", "Metadata_Extension"): {"metadata": "metadata"},
    ("NewError", "Error_Create_Args"): {"message": "message", "code": "errc"},
    ("Api", "Api"): {"create_error": "XLA_FFI_Error_Create"},
    ("Buffer", "Buffer"): {"dtype": "dtype", "data": "data", "rank": "rank", "shape": "dims"},
    ("Buffers", "Args"): {"count": "size", "items": "args"},
    ("Buffers", "Rets"): {"count": "size", "items": "rets"},
    ("Text", "ByteSpan"): {"bytes": "ptr", "length": "len"},
    ("Attributes", "Attrs"): {
        "count": "size",
        "kinds": "types",
        "names": "names",
        "values": "attrs",
    },
    ("CallFrame", "CallFrame"): {
        "head.extensions": "extension_start",
        "api": "api",
        "arguments": "args",
        "results": "rets",
        "attributes": "attrs",
    },
}
CONSTANTS = {
    "kMetadataExtension": "Extension_Metadata",
    "kTextAttribute": "AttrType_STRING",
    "kInvalidArgument": "Error_Code_INVALID_ARGUMENT",
    "kResourceExhausted": "Error_Code_RESOURCE_EXHAUSTED",
    "kOutOfRange": "Error_Code_OUT_OF_RANGE",
}


def test_the_layouts_and_constants_are_xlas():
    lines = ['#include "python/src/xla.h"', '#include "xla/ffi/api/c_api.h"']
    lines += ["#include <type_traits>", "using namespace indexjit::xla;"]
    # Its name differs between versions.
    lines += [
        "using XLA_FFI_Chained = std::remove_pointer_t<decltype(XLA_FFI_Api::extension_start)>;"
    ]
    lines += [f"static_assert({ours} == XLA_FFI_{theirs});" for ours, theirs in CONSTANTS.items()]
    for (ours, theirs), fields in FIELDS.items():
        for own, other in fields.items():
            lines += [
                f"static_assert(offsetof({ours}, {own}) == offsetof(XLA_FFI_{theirs}, {other}));",
                f"static_assert(sizeof({ours}{{}}.{own}) == sizeof(XLA_FFI_{theirs}::{other}));",
            ]
    command = ["c++", "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    command += [f"-I{ROOT}", f"-isystem{jax.ffi.include_dir()}"]
    result = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
