from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="graphkd-d2",
    version="0.1.0",
    description="Small, fast document-layout detectors for Detectron2 and LayoutParser",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=[*find_packages(include=["graphkd_d2*", "read_d2*"]), "graphkd_d2.configs"],
    package_dir={"graphkd_d2.configs": "configs"},
    package_data={
        "graphkd_d2.configs": ["**/*.yaml"],
        "graphkd_d2": ["evaluation/*.html", "zoo/models/*/*"],
        "read_d2": ["zoo/*/*"],
    },
    install_requires=[
        "ijson>=3.1",
        "filelock",
        "jinja2",
        "layoutparser>=0.3.4,<0.4",  # we add to its catalog of models
        "lxml",
        "msgspec>=0.18",
        "numpy",
        "onnxruntime>=1.19,<2",
        "pillow>=10.3",
        "pycocotools>=2.0.9",
        "pypdfium2>=5",
        "pyyaml",
        "scipy",
        "tqdm",
    ],
    # Detectron2 is left out: its makers publish nothing on PyPI. See docs/install.md.
    extras_require={
        "train": [
            "font-caladea",
            "font-roboto",
            "font-source-sans-pro",
            "font-source-serif-pro",
            "fvcore",
            "matplotlib",
            "onnx",
            "scikit-learn",
            "timm>=1.0.22,<1.1",  # we fold the norms of its blocks
            # Older ones can be made to run code by a weights file. We use the tracing exporter.
            "torch>=2.10,<2.15",
            "torchvision",
        ],
    },
    entry_points={"console_scripts": ["graphkd = graphkd_d2.cli:main"]},
)
