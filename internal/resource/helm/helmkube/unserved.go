package helmkube

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/cfnkube/cfnkube/internal/cluster/holding"
)

// This file deals with objects that a revision lists in an apiVersion which the cluster no longer serves.

func isServed(info *resource.Info) bool {
	return objectOf(info).GroupVersionKind() == info.Mapping.GroupVersionKind
}

// writeUnserved never changes an object. It only makes a missing one, in the version that is served.
func (u update) writeUnserved(target *resource.Info) error {
	held, listed := u.hold(target), objectOf(target)
	live, err := u.live(u.ctx, held.Ref)
	if err != nil {
		return err
	}
	if live != nil || target.Name == "" {
		held.Warn(holding.LeftUnserved, "the cluster does not serve apiVersion "+listed.GetAPIVersion())
		return nil
	}
	kind, err := held.Client.Find(u.ctx, listed.GroupVersionKind())
	if err != nil {
		return err
	}
	info, err := u.info(kind, holding.Restated(listed, kind.GroupVersionKind))
	if err != nil {
		return err
	}
	helper := resource.NewHelper(info.Client, info.Mapping).WithFieldManager(fieldManager).WithFieldValidation(metav1.FieldValidationStrict)
	switch _, err = helper.Create(info.Namespace, true, info.Object); {
	case holding.Unfit(err):
		held.Warn(holding.NotRemade, kind.GroupVersion().String()+" does not accept its text")
	case err != nil && !apierrors.IsAlreadyExists(err):
		return fmt.Errorf("%s: making it again: %w", held.Ref, err)
	}
	return nil
}
