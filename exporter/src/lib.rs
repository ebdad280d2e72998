//! Records to metrics and HTTP.
