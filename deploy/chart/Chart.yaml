apiVersion: v2
name: tenure
description: Tenure's API, its Temporal workers and its controller, against a Temporal cluster
version: 0.1.0
appVersion: 0.1.0
