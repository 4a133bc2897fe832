"""The race as a picture: a bar for each network, as long as our share of the faster engine's time."""

from mxlite.bench.chart import BLUE, VERMILION, drawing


def save_chart(shares, path):
    """Draw `shares`, which maps each bar's label to its length. The ground is opaque, so it reads on dark pages too."""
    labels = sorted(shares, key=shares.get)
    lengths = [shares[label] for label in labels]
    with drawing(path, (6.4, 0.75 + 0.18 * len(labels))) as figure:
        figure.suptitle("mxlite's time over the faster of ONNX Runtime and OpenVINO (lower is better)", fontsize=10)
        axes = figure.subplots()
        axes.barh(labels, lengths, 0.74, color=[VERMILION if round(length, 2) > 1 else BLUE for length in lengths])
        axes.axvline(1, color="black", linewidth=1)
        axes.set(xlim=(0, max(1, *lengths) * 1.02), ylim=(len(labels) - 0.4, -0.6))
        figures = axes.secondary_yaxis("right")
        figures.set_ticks(range(len(labels)), [f"{length:.2f}" for length in lengths])
        figures.spines["right"].set_visible(False)
        for side in (axes, figures):
            side.tick_params("y", length=0)
