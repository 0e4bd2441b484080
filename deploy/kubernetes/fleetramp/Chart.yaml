apiVersion: v2
name: fleetramp
description: A coordinator, a worker and a health check on each node, and a Job that ramps the cluster
type: application
version: 0.1.0
appVersion: 0.1.0
