apiVersion: v2
name: cluster
description: A cluster with its pools, for tenure apply or for Tenure's controller
version: 0.1.0
