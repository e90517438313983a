"""Train `neural`: python -m training.neural LIBRISPEECH READERS AN4 SPEECHOCEAN."""

from functools import partial

import numpy as np
import pandas as pd

from spklib._util import Array
from spklib._util.parallel import parallel_map
from spklib.models.encoder import get_encoder
from spklib.models.similarity import estimate_nuisance_directions
from spklib.systems import neural
from spklib.systems.back_end import ModelParameters, stack_parameters
from spklib.systems.neural import N_QUALITY_MEASURES
from training.calibration import DevelopmentScores, save_parameters
from training.cohort import COHORT_CORPUS, find_clean_examples, validate_cohort
from training.development_set import load_development_set
from training.examples import (
    ExampleSet,
    TrainingExample,
    make_calibration_examples,
    make_ubm_examples,
)
from training.threshold import CORPORA_BY_SOURCE, OperatingPoint, fit_and_validate, fit_calibration

OPERATING_POINT = OperatingPoint(
    group_sizes=(1, 2, 3, 4, 16),
    mean_false_accept_rate=0.015,
    max_false_accept_rate=0.015,
    min_identification_rate=0.92,
)
_N_NUISANCE_DIRECTIONS = 96
_NUISANCE_VARIANCE_FLOOR = 3.0


def _encode_clip(clip: TrainingExample) -> Array:
    """Return a clip's quality measures and embedding. Every clip is a single segment."""
    return neural().compute_trial_features(clip.signal)[0]


def train_parameters(clips: list[TrainingExample]) -> ModelParameters:
    """Return the encoder's signature, the mean embedding and the nuisance directions."""
    encoded_clips = np.array(parallel_map(_encode_clip, clips, "Encoding"))
    embeddings = pd.DataFrame(encoded_clips[:, N_QUALITY_MEASURES:])
    speaker_means = embeddings.groupby([clip.speaker for clip in clips]).transform("mean")
    deviations = (embeddings - speaker_means).to_numpy()
    return {
        "signature": get_encoder().signature,
        "centre": embeddings.mean().to_numpy(),
        "nuisances": estimate_nuisance_directions(
            deviations, _N_NUISANCE_DIRECTIONS, _NUISANCE_VARIANCE_FLOOR
        ),
    }


def add_calibration(parameters: ModelParameters, examples: ExampleSet) -> ModelParameters:
    """Return `parameters` with calibration weights, threshold margins and a cohort."""
    system = neural()

    def fit_speaker(example: TrainingExample) -> ModelParameters:
        return system.back_end.learn(system.compute_features(example.signal), 0)

    speakers = stack_parameters(parallel_map(fit_speaker, examples.enrollments, "Enrolling"))
    score_trial = partial(system.back_end.compute_calibration_features, parameters | speakers)
    clip_features = parallel_map(
        lambda clip: score_trial(_encode_clip(clip)), examples.clips, "Scoring"
    )
    held_out_features = parallel_map(score_trial, list(speakers["samples"]))
    scores = DevelopmentScores(examples, clip_features, held_out_features, speakers["traits"].take)
    adult_corpora = CORPORA_BY_SOURCE["LibriSpeech"] | CORPORA_BY_SOURCE["AN4"]
    rates = validate_cohort(scores, fit_calibration(scores, adult_corpora, OPERATING_POINT))
    print(f"Children who are not in the cohort\n{rates.to_string()}", flush=True)
    cohort = speakers["samples"][find_clean_examples(examples.enrollments, COHORT_CORPUS)]
    return parameters | fit_and_validate(scores, OPERATING_POINT) | {"cohort_segments": cohort}


def main() -> None:
    development_set = load_development_set(__doc__)
    parameters = train_parameters(make_ubm_examples(development_set, repeat_count=1).clips)
    calibration_examples = make_calibration_examples(development_set)
    save_parameters("neural", add_calibration(parameters, calibration_examples))


if __name__ == "__main__":
    main()
