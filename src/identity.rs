//! Who is asking, as proved by a token, a certificate or the pod.
