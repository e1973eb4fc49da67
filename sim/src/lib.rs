//! A stand-in cluster that can judge an autoscaler.
