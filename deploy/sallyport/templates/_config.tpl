{{/* The launcher's config file: the operator's, with what the chart decides. */}}
{{- define "sallyport.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- $sandbox := $config.sandbox | default dict -}}
{{- $launcher := $config.launcher | default dict -}}
{{- $name := include "sallyport.name" . -}}
{{- $service := printf "%s.%s.svc" $name .Release.Namespace -}}

{{- include "sallyport.checkBlock" (list "config.sandbox" $sandbox) -}}
{{- range $template, $block := $launcher.templates -}}
{{- include "sallyport.checkBlock" (list (printf "config.launcher.templates.%s" $template) ($block | default dict)) -}}
{{- end -}}
{{- range $key, $instead := dict "listen" "ingress.admin" "clients_listen" "ingress.clients" "metrics_listen" "metrics" "token_file" "adminTokenFrom" "clients" "clients" -}}
{{- if hasKey $launcher $key -}}
{{- fail (printf "config.launcher.%s is the chart's to set; see the value %s" $key $instead) -}}
{{- end -}}
{{- end -}}
{{- range $key := list "namespace" "kubeconfig" "context" -}}
{{- if hasKey ($launcher.kubernetes | default dict) $key -}}
{{- fail (printf "config.launcher.kubernetes.%s is the chart's to set; see the value sandboxes.namespace" $key) -}}
{{- end -}}
{{- end -}}
{{- if hasKey $sandbox "ownership" -}}
{{- fail "config.sandbox.ownership: pods have no peers that remove each other's sandboxes; leave it out" -}}
{{- end -}}
{{- if hasKey $sandbox "provisioner_api_key" -}}
{{- fail "config.sandbox.provisioner_api_key is the chart's to set; add {name: deerflow} to the value clients" -}}
{{- end -}}

{{- $_ := set $sandbox "runtime" "kubernetes" -}}
{{- $pod := $sandbox.kubernetes | default dict -}}
{{- $workspace := $pod.workspace | default dict -}}
{{- if and .Values.sandboxes.workspaceSize (not $workspace.size) (not $workspace.claim) -}}
{{- $_ = set $sandbox "kubernetes" (set $pod "workspace" (set $workspace "size" (printf "%sB" .Values.sandboxes.workspaceSize))) -}}
{{- end -}}
{{- /* Left alone, the launcher asks for its own version, also for a sandbox that an earlier one made. */ -}}
{{- if or .Values.proxyImage.tag (ne .Values.proxyImage.repository "localhost/sallyport-proxy") -}}
{{- $image := printf "%s:%s" .Values.proxyImage.repository (.Values.proxyImage.tag | default (include "sallyport.tag" . | splitList "@" | first)) -}}
{{- $_ = set $sandbox "network" (set ($sandbox.network | default dict) "proxy_image" $image) -}}
{{- end -}}

{{- $clients := list -}}
{{- $seen := dict -}}
{{- range $i, $client := .Values.clients -}}
{{- if hasKey $seen $client.name -}}
{{- fail (printf "clients: two are named %s; rename one" $client.name) -}}
{{- end -}}
{{- $_ = set $seen $client.name true -}}
{{- $clients = append $clients (set (omit $client "keyFrom") "key" (printf "$SALLYPORT_CLIENT_KEY_%d" $i)) -}}
{{- end -}}
{{- $_ = set $launcher "clients" $clients -}}
{{- $_ = set $launcher "listen" "0.0.0.0:7600" -}}
{{- $_ = set $launcher "clients_listen" "0.0.0.0:8002" -}}
{{- $_ = set $launcher "metrics_listen" "0.0.0.0:9600" -}}
{{- $_ = set $launcher "token_file" "/etc/sallyport/admin/token" -}}
{{- $_ = set $launcher "kubernetes" (set ($launcher.kubernetes | default dict) "namespace" (include "sallyport.sandboxNamespace" .)) -}}

{{- $hosts := list $name (trimSuffix ".svc" $service) $service (printf "%s.cluster.local" $service) -}}
{{- $_ = set $launcher "host_names" (concat $hosts ($launcher.host_names | default list)) -}}
{{- $urls := dict "advertise_url" (printf "http://%s:8002" $service) -}}
{{- with .Values.ingress.admin.host }}{{ $_ = set $urls "public_url" (printf "https://%s" .) }}{{ end -}}
{{- with .Values.ingress.clients.host }}{{ $_ = set $urls "advertise_url" (printf "https://%s" .) }}{{ end -}}
{{- dict "sandbox" $sandbox "launcher" (merge $launcher $urls) | toYaml -}}
{{- end -}}

{{/* For the proof of containment, which the operator runs in a namespace of its own: the same pods, and no policy or secret. */}}
{{- define "sallyport.doctorConfig" -}}
{{- $sandbox := (include "sallyport.config" . | fromYaml).sandbox -}}
{{- $same := pick $sandbox "resources" "kubernetes" -}}
{{- $_ := set $same "network" (pick ($sandbox.network | default dict) "proxy_image") -}}
{{- dict "sandbox" $same "launcher" (dict "kubernetes" (dict "namespace" (include "sallyport.doctorNamespace" .))) | toYaml -}}
{{- end -}}

{{/* Refuses what a sandbox block or a template cannot have here, from the list (path, block). */}}
{{- define "sallyport.checkBlock" -}}
{{- $path := first . -}}
{{- $block := last . -}}
{{- if ne ($block.runtime | default "kubernetes") "kubernetes" -}}
{{- fail (printf "%s.runtime: the launcher's pod has no runtime but kubernetes; leave it out" $path) -}}
{{- end -}}
{{- if hasKey ($block.network | default dict) "proxy_image" -}}
{{- fail (printf "%s.network.proxy_image is the chart's to set, since the admission policy names it; see the value proxyImage" $path) -}}
{{- end -}}
{{- if ne ($block.seccomp | default "default") "default" -}}
{{- fail (printf "%s.seccomp: the admission policy takes no profile but the runtime's default; leave it out" $path) -}}
{{- end -}}
{{- $secrets := $block.secrets | default list -}}
{{- range kindIs "slice" $secrets | ternary $secrets (list $secrets) -}}
{{- if .command -}}
{{- fail (printf "%s.secrets: %s has a command, but the launcher's image has no shell; use a value or a file from a Secret" $path .env) -}}
{{- end -}}
{{- if and .value (not (regexMatch `^\$(\w+|\{\w+\})$` (toString .value))) -}}
{{- fail (printf "%s.secrets: the value of %s would be in a ConfigMap; write $%s, and get that from a Secret with env or envFrom" $path .env .env) -}}
{{- end -}}
{{- end -}}
{{- end -}}
