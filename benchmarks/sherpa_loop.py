"""Reference implementation for `neural`: a sequential loop over sherpa-onnx with the same encoder.

Usage: sherpa_loop.py {enroll,identify} DIRECTORY MODEL THREADS
The script has no VAD, and selects the speaker with the highest cosine similarity.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import sherpa_onnx
import soundfile


def compute_embedding(extractor, file):
    samples, sample_rate = soundfile.read(file, dtype="float32")
    stream = extractor.create_stream()
    stream.accept_waveform(sample_rate, samples)
    stream.input_finished()
    embedding = np.array(extractor.compute(stream))
    return embedding / np.linalg.norm(embedding)


if __name__ == "__main__":
    command, directory, model_path, thread_count = sys.argv[1:]
    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(
        os.environ["SPKLIB_ENCODER"], int(thread_count)
    )
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
    paths = sorted(Path(directory).iterdir())
    if command == "enroll":
        embeddings = [compute_embedding(extractor, path / "speech.flac") for path in paths]
        np.savez(model_path, speakers=[path.name for path in paths], embeddings=embeddings)
    else:
        model = dict(np.load(model_path))
        best_indices = [
            (model["embeddings"] @ compute_embedding(extractor, file)).argmax() for file in paths
        ]
        pairs = zip(paths, model["speakers"][best_indices].tolist(), strict=True)
        print(json.dumps([{"file": str(file), "speaker": speaker} for file, speaker in pairs]))
