"""What receiving and delivering share: DICOM associations and TLS."""
