"""Targets for the files of data sets."""

import contextlib
import random
import struct

import numpy as np

import mxlite as mx
from mxlite import recordio
from mxlite._support import codec
from tests.fuzz.readers import mutations
from tests.fuzz.readers.mutations import repeatedly
from tests.fuzz.readers.support import naming


class RecordIO:
    def __init__(self, folder):
        pixels, self._sets = np.arange(48, dtype=np.uint8).reshape(4, 4, 3), []
        split = bytes.fromhex("0a23d7ce") * 2 + b"tail"  # The magic word, at which a record is cut in parts.
        images = [
            [recordio.pack_img((0, label, 7, 0), pixels, img_fmt=suffix) for label in (1, [2])]
            for suffix in (".png", ".jpg", ".bmp")
        ]
        for records in [[recordio.pack((0, [1, 2], 0, 0), split), recordio.pack((0, 1, 1, 0), b"a"), b""], *images]:
            with recordio.MXIndexedRecordIO(folder / "data.idx", folder / "data.rec", "w") as writer:
                for key, record in enumerate(records):
                    writer.write_idx(key, record)
            self._sets.append({name: (folder / name).read_bytes() for name in ("data.rec", "data.idx")})

    def damage(self, rng):
        files = rng.choice([self._sets[0], rng.choice(self._sets)])
        name, mutate = ("data.rec", mutations.binary) if rng.random() < 0.75 else ("data.idx", mutations.text_file)
        return files | {name: repeatedly(mutate, rng, files[name])}

    def read(self, folder):
        records, index = folder / "data.rec", folder / "data.idx"
        with contextlib.suppress(mx.MXNetError), naming(folder):
            reader = recordio.MXIndexedRecordIO(index, records, "r")
            assert all(isinstance(reader.read_idx(key), bytes) for key in reader.keys)
        with naming(folder), recordio.MXRecordIO(records, "r") as reader:
            contents = list(iter(reader.read, None))
        assert sum(map(len, contents)) <= records.stat().st_size, "more was read than the file holds"
        for content in contents:
            recordio.unpack_img(content)
        with naming(folder):
            options = {"data_shape": (3, 4, 4), "batch_size": 2, "preprocess_threads": 1}
            list(mx.io.ImageRecordIter(path_imgrec=str(records), path_imgidx=str(index), **options))


def _damaged_rows(rng, texts):
    """The file's suffix is the dtype to read it in."""
    dtype = rng.choice(["float32", "float32", "float16", "float64", "int8", "int64", "uint8"])
    return {f"rows.{dtype}": repeatedly(mutations.text_file, rng, rng.choice(texts))}


class LibSVM:
    def __init__(self, folder):
        self._texts = [b"1 0:0.5 3:2\n-1\n2.5 qid:3 1:1e-3 2:7 # note\n", b"\xef\xbb\xbf0 4:1 2:3\r\n\r\n1\t1:100\r\n"]

    def damage(self, rng):
        return _damaged_rows(rng, self._texts)

    def read(self, folder):
        (path,) = folder.iterdir()
        with naming(folder):
            batches = mx.io.LibSVMIter(data_libsvm=str(path), data_shape=(5,), batch_size=2, dtype=path.suffix[1:])
        for batch in batches:
            batch.data[0].check_format()
            assert (batch.data[0].asnumpy().shape, batch.label[0].shape) == ((2, 5), (2,))


class CSV:
    def __init__(self, folder):
        self._texts = [b'1,2.5,-3\n\n"4",5e1,6,\n', b"\xef\xbb\xbf1;2;3\r\n4;5;6\r\n;;\r\n", b"1\t2\t3\n40\t50\t60"]

    def damage(self, rng):
        return _damaged_rows(rng, self._texts)

    def read(self, folder):
        (path,) = folder.iterdir()
        with naming(folder):
            batches = mx.io.CSVIter(data_csv=str(path), data_shape=(3,), batch_size=2, dtype=path.suffix[1:])
        assert all(batch.data[0].asnumpy().shape == (2, 3) for batch in batches)


class IDX:
    """MNIST's format."""

    def __init__(self, folder):
        self._files = {"images": struct.pack(">4I", 0x803, 3, 2, 2) + bytes(range(12))}
        self._files["labels"] = struct.pack(">2I", 0x801, 3) + bytes(range(3))

    def damage(self, rng):
        name = rng.choice(list(self._files))
        return self._files | {name: repeatedly(mutations.binary, rng, self._files[name])}

    def read(self, folder):
        with naming(folder):
            batches = mx.io.MNISTIter(image=str(folder / "images"), label=str(folder / "labels"), batch_size=2)
        assert all(batch.data[0].asnumpy().shape == batches.provide_data[0].shape for batch in batches)


class ImageLists:
    """A list that names image files, or relabels records."""

    def __init__(self, folder):
        pixels = np.zeros((4, 4, 3), np.uint8)
        with recordio.MXRecordIO(folder / "data.rec", "w") as writer:
            for key in range(2):
                writer.write(recordio.pack_img((0, 0, key, 0), pixels, img_fmt=".png"))
        self._files = {"data.rec": (folder / "data.rec").read_bytes(), "a.png": codec.encode(pixels, ".png")}

    def damage(self, rng):
        dtype = rng.choice(["float32", "float32", "float64", "int32", "int64"])
        text = repeatedly(mutations.text_file, rng, b"0\t1\t2.0\ta.png\n\n1\t3\t4\ta.png\r\n")
        return self._files | {f"list.{dtype}": text}

    def read(self, folder):
        (path,), records = folder.glob("list.*"), str(folder / "data.rec")
        options = {"data_shape": (3, 4, 4), "batch_size": 2, "label_width": 2, "path_imglist": str(path)}
        with contextlib.suppress(mx.MXNetError):
            list(mx.io.ImageRecordIter(path_imgrec=records, preprocess_threads=1, **options))
        with contextlib.suppress(mx.MXNetError):
            list(mx.image.ImageIter(path_imgrec=records, dtype=path.suffix[1:], **options))
        batches = mx.image.ImageIter(path_root=folder, dtype=path.suffix[1:], **options)
        assert all(batch.label[0].shape == (2, 2) for batch in batches)


class DetectionLabels:
    def __init__(self, folder):
        self._label = np.float32([2, 5, 0, 0.1, 0.2, 0.6, 0.7, 1, 0.5, 0.5, 0.9, 0.8])

    def damage(self, rng):
        if rng.random() < 0.4:
            return {"label": repeatedly(mutations.binary, rng, self._label.tobytes())}
        label = self._label.copy()
        label[rng.randrange(label.size)] = rng.choice([*mutations.EDGES, np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-40])
        return {"label": label.tobytes()}

    def read(self, folder):
        stored = (folder / "label").read_bytes()
        with recordio.MXRecordIO(path := folder / "boxes.rec", "w") as writer:
            for label in self._label, np.frombuffer(stored, np.float32, len(stored) // 4):
                writer.write(recordio.pack_img((0, label, 0, 0), np.zeros((8, 8, 3), np.uint8), img_fmt=".png"))
        random.seed(0)
        with naming(folder):
            batches = mx.image.ImageDetIter(2, (3, 8, 8), path, rand_crop=0.5, rand_pad=0.5, rand_mirror=True)
            assert all(batch.label[0].shape == (2, *batches.label_shape) for batch in batches)
