//! The image, the chart and the manifests.
