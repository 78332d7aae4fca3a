apiVersion: v2
name: service
description: Runs any Bosun service.
type: application
version: 0.3.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
