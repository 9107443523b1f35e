"""The conformance table on the card, and then its largest cases."""

from scripts.gpu_bundle.part import Host, Part


def run(host: Host) -> None:
    host.run_conformance("conformance, CUDA", "normal")
    host.run_conformance("full-size layers", "large", cases="conv_large/*", jobs=1)


PART = Part(run, weight=5, programs=["tests/conformance/conformance"], test_data=["onnx"])
