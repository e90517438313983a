"""The encoder's filterbank, against an independent implementation of Kaldi's."""

import kaldi_native_fbank
import numpy as np
import pytest

from spklib.features.fbank import compute_kaldi_fbank


@pytest.mark.parametrize("signal_fixture", ["speech_signal", "real_speech_signal"])
def test_compute_kaldi_fbank_matches_kaldi_native_fbank(request, signal_fixture):
    # Add a DC offset, and silence that reaches the power floor.
    signal = np.r_[0.05 * request.getfixturevalue(signal_fixture) + 0.01, np.zeros(800)]
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = 80
    reference = kaldi_native_fbank.OnlineFbank(options)
    reference.accept_waveform(16000, signal.tolist())
    reference.input_finished()
    expected = [reference.get_frame(index) for index in range(reference.num_frames_ready)]
    np.testing.assert_allclose(compute_kaldi_fbank(signal), expected, atol=0.01)
