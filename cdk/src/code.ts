import { join } from 'node:path';
import * as lambda from 'aws-cdk-lib/aws-lambda';

export type FunctionName = 'kubectl' | 'patch' | 'addon';

/** What makes a Lambda function one of cfnkube's. */
export function codeOf(name: FunctionName) {
  return {
    runtime: lambda.Runtime.PROVIDED_AL2023,
    handler: 'bootstrap',
    architecture: lambda.Architecture.X86_64,
    code: lambda.Code.fromAsset(join(__dirname, '..', '..', 'functions', `${name}.zip`)),
  };
}
