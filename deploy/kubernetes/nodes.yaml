apiVersion: apps/v1
kind: Deployment
metadata: { name: dicom-node }
spec:
  replicas: 2
  selector:
    matchLabels: { app: dicom-node }
  template:
    metadata:
      labels: { app: dicom-node }
    spec:
      # Or Kubernetes would set DICOM_NODE_PORT to the address of the service of that name.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: dicom-node }
      containers:
        - name: node
          image: dicom-node
          args: [start, --config, /etc/dicom-node/dicom-node.toml]
          envFrom:
            - secretRef: { name: dicom-node }
          ports:
            - { name: dicom, containerPort: 11112 }
            - { name: console, containerPort: 8080 }
          # The first start compiles the model. With console.certificate set, add scheme: HTTPS to each probe.
          startupProbe:
            httpGet: { path: /healthz, port: console }
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /readyz, port: console }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: console }
            periodSeconds: 15
            timeoutSeconds: 5
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 4Gi } # compiling needs most of it
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/dicom-node }
            - { name: settings, mountPath: /etc/dicom-node, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: dicom-node } }
        - { name: settings, configMap: { name: dicom-node } }
        - { name: scratch, emptyDir: {} }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: dicom-node }
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 200Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: dicom-node }
spec:
  minAvailable: 1
  selector:
    matchLabels: { app: dicom-node }
