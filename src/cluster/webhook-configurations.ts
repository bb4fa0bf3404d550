const ADMISSION = { group: 'admissionregistration.k8s.io', version: 'v1' };

export const WEBHOOK_CONFIGURATIONS = [
  { ...ADMISSION, resource: 'mutatingwebhookconfigurations' },
  { ...ADMISSION, resource: 'validatingwebhookconfigurations' },
] as const;
