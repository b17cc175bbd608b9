"""The DICOM objects that the node makes."""
