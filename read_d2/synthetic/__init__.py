"""Series of painted pages, their store on disk, and their place in ``DatasetCatalog``."""
