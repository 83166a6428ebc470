metadata: {name: widgets.test.example.com}
spec:
  group: test.example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget, shortNames: [wd], categories: [all]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: &subresources {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
      selectableFields: &selectable [{jsonPath: .spec.color}, {jsonPath: .spec.size}]
      additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}, {name: Port, type: string, priority: 1, jsonPath: '.spec.ports[?(@.name=="b")].port'}]
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, properties: {replicas: {type: integer}, phase: {type: string}}}
            spec:
              type: object
              properties:
                replicas: {type: integer}
                size: {type: integer, minimum: 1, maximum: 10}
                ratio: {type: number, multipleOf: 0.5, minimum: 0, exclusiveMinimum: true}
                color: {type: string, enum: [red, blue]}
                word: {type: string, minLength: 2, maxLength: 4, pattern: '^\w+$'}
                maybe: {type: string, nullable: true}
                port: {x-kubernetes-int-or-string: true}
                nested: {type: object, required: [needed], properties: {needed: {type: boolean}, mode: {type: string, default: auto}}}
                tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                list: {type: array, minItems: 1, maxItems: 2, items: {type: integer}}
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: {type: object, required: [name], properties: {name: {type: string}, port: {type: integer}}}
                map: {type: object, maxProperties: 2, additionalProperties: {type: string}}
                grid: {type: object, additionalProperties: {type: object, additionalProperties: {type: number}}}
                atomic: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                either: {type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [{required: [a]}, {required: [b]}]}
                when: {type: string, format: date-time}
                day: {type: string, format: date}
                id: {type: string, format: uuid}
                ip: {type: string, format: ipv4}
                net: {type: string, format: cidr}
                blob: {type: string, format: byte}
                host: {type: string, format: hostname}
                small: {type: integer, format: int32}
    - {name: v2, served: true, storage: false, deprecated: true, subresources: *subresources, selectableFields: *selectable, schema: *schema}
---
metadata: {name: gauges.test.example.com}
spec:
  group: test.example.com
  scope: Cluster
  names: {plural: gauges, kind: Gauge}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            range:
              type: object
              properties: {min: {type: integer}, max: {type: integer}}
              x-kubernetes-validations: [{rule: self.min <= self.max, messageExpression: "'min is %d'.format([self.min])", fieldPath: .min, reason: FieldValueForbidden}]
            fixed: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: self == oldSelf}]}
            first: {type: integer, x-kubernetes-validations: [{rule: oldSelf.hasValue() || self == 0, optionalOldSelf: true}]}
            names: {type: array, maxItems: 9, items: {type: string, maxLength: 9}, x-kubernetes-validations: [{rule: 'self.all(a, self.exists_one(b, a == b)) && self.isSorted()'}]}
            memory: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: "isQuantity(self) && quantity(self).isLessThan(quantity('1Gi'))"}]}
            link: {type: string, maxLength: 99, x-kubernetes-validations: [{rule: "isURL(self) && url(self).getScheme() == 'https' && url(self).getPort() == '443'"}]}
            address: {type: string, maxLength: 45, x-kubernetes-validations: [{rule: "isIP(self) && cidr('10.0.0.0/8').containsIP(self)"}]}
            wait: {type: string, format: duration, x-kubernetes-validations: [{rule: "self < duration('1h')"}]}
            text: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: "self.lowerAscii().split('-').size() == 2 && self.matches('^[A-Z]') && !format.dns1123Label().validate(self.lowerAscii()).hasValue()"}]}
            limits: {type: object, maxProperties: 9, additionalProperties: {type: integer, x-kubernetes-validations: [{rule: self > 0}]}, x-kubernetes-validations: [{rule: 'self.all(k, v, v < 9)'}]}
