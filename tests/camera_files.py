"""Writes each camera format from its description, with no help from dcnet."""

import json

import numpy as np
import scipy.io
import scipy.linalg


def scene(n):
    """A smooth scene that no flip or turn maps onto itself."""
    down, across = np.mgrid[:n, :n] / n
    image = 0.15 + 0.25 * across + 0.1 * np.sin(7 * down + 3 * across**2)
    image += 0.5 * (np.hypot(down - 0.3, across - 0.68) < 0.17)
    image += 0.3 * ((abs(down - 0.77) < 0.07) & (abs(across - 0.35) < 0.24))
    return image / image.max()


def matrix(basis, n):
    natural = scipy.linalg.hadamard(n)
    return natural if basis == "hadamard" else natural[np.argsort((np.diff(natural) != 0).sum(1))]


def zigzag(n):
    pairs = []
    for total in range(2 * n - 1):
        diagonal = [(u, total - u) for u in range(n) if 0 <= total - u < n]
        pairs += diagonal if total % 2 else diagonal[::-1]
    return np.array(pairs)


def row_major(n):
    return np.array([(u, v) for u in range(n) for v in range(n)])


def spectrum(bins):
    return np.linspace(1, 0.5, bins)


def readings(image, basis, pairs, alpha=2000.0, bins=1, dark=0.0, seed=0):
    """Poisson counts (2 M, bins), plus then minus."""
    rows = matrix(basis, len(image))
    signed = (rows @ image @ rows.T)[tuple(pairs.T)]
    rates = np.stack([image.sum() + signed, image.sum() - signed], 1).ravel().clip(min=0) / 2
    return np.random.default_rng(seed).poisson(alpha * np.outer(rates, spectrum(bins))) + dark


def adc_readings(image, pairs, bins):
    """Counts that nearly fill a 16-bit converter, over a dark level."""
    return readings(image, "walsh", pairs, 60000 / image.sum(), bins, dark=725.0)


def write_text(folder, image, bins=1):
    values = readings(image, "walsh", zigzag(len(image)))[:, 0] * 1e-6
    (folder / "scan.txt").write_text("\t".join(f"{v:09.6f}".replace(".", ",") for v in values))
    return folder / "scan.txt"


def write_photon_counter(folder, image, bins=1):
    np.save(
        folder / "counts.npy", readings(image, "hadamard", row_major(len(image))).reshape(-1, 2)
    )
    return folder / "counts.npy"


def write_spas(folder, image, bins=3, count=None, passes=1, edit=None, prefix="Walsh", mask="]"):
    n = len(image)
    pairs = zigzag(n)[:count]
    labels = [2 * (u * n + v) + half for u, v in pairs for half in (0, 1)]
    data = np.concatenate([adc_readings(image, pairs, bins)] * passes)
    if edit:
        edit(data)
    np.savez(folder / "run_spectraldata.npz", spectral_data=data)
    metadata = [
        {"class_description": "Metadata", "pattern_prefix": f"{prefix}_{n}x{n}"},
        {"class_description": "DMD parameters", "patterns": len(labels)},
        {
            "class_description": "Acquisition parameters",
            "patterns": "[" + ", ".join(f"np.int32({label})" for label in labels) + "]",
            "patterns_wp": "[0, 0, 0]",
            "wavelengths": str(np.linspace(450, 700, bins).tolist()),
            "pattern_dimension_x": 1,
            "pattern_dimension_y": n,
            "mask_index": mask,
        },
    ]
    (folder / "run_metadata.json").write_text(json.dumps(metadata))
    return folder / "run_spectraldata.npz"


def write_spihim(folder, image, bins=3):
    pairs = zigzag(64)
    labels = [2 * (v * 64 + u) + half for u, v in pairs for half in (1, 2)]
    content = {
        "M": adc_readings(image, pairs, bins).astype(np.uint16),
        "spec": {"lambda_vec": np.linspace(450, 700, bins)},
        "par": {"name": "cat", "pattern_indices": np.array(labels, float)},
    }
    scipy.io.savemat(folder / "cat_raw.mat", content)
    return folder / "cat_raw.mat"


def write_halves(folder, image, bins=3):
    data = adc_readings(image, row_major(64), bins)
    for half, name in enumerate(["pos", "neg"]):
        spec = {"row": np.linspace(450, 700, bins), "exposure": 4.0}
        cube = data[half::2].reshape(64, 64, bins)
        scipy.io.savemat(
            folder / f"cat_{name}_data.mat", {f"F_WT_lambda_{name}": cube, "spec": spec}
        )
    return folder / "cat_neg_data.mat"


def write_onepix(folder, image, bins=3, basis="hadamard", halves=("Hpos", "Hneg"), old=False):
    pairs, stamp = row_major(len(image)), "01_02_2025_10-30-00"
    spectra = readings(image, basis, pairs, bins=bins, dark=50.0) / 7
    np.save(folder / f"spectra_{stamp}.npy", spectra.astype(np.float32))
    np.save(folder / f"wavelengths_{stamp}.npy", np.linspace(450, 700, bins))
    labels = [f"{half}({u},{v})" for u, v in pairs for half in halves]
    np.save(folder / f"pattern{'' if old else 's'}_order_{stamp}.npy", labels)
    method = "HadamardSplit" if basis == "hadamard" else "HadamardWalshSplit"
    header = f"ONE-PIX acquisition\n--------\nImaging method: {method}\nIntegration time: 7 ms\n"
    (folder / f"raw_acquisition_parameters_{stamp}.txt").write_text(header)
    return folder


WRITERS = {
    "text": write_text,
    "counter": write_photon_counter,
    "spas": write_spas,
    "spihim": write_spihim,
    "halves": write_halves,
    "onepix": write_onepix,
}
