"""Patient-level prediction on OMOP CDM databases."""

import lazy_loader

# `__init__.pyi` lists the public names. Each is imported on first use, so that the command starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
