//! Topics that grow, vanish or are damaged under a running app.
